// Runs one product as a program of its own, for processors that only an emulator has.
// It reads the codes, the scales, the biases and x, and writes the rows of output.
#include <stdio.h>
#include <stdlib.h>

#include "isa.h"
#include "linear.c"
#include "matrix.c"

static void* take(size_t bytes) {
  void* data = malloc(bytes + 1);
  if (fread(data, 1, bytes, stdin) != bytes) exit(1);
  return data;
}

int main(void) {
  if (!(supported_isas() & SDOT)) return 2;
  int* sizes = take(3 * sizeof(int));
  int rows = sizes[0], cols = sizes[1], tokens = sizes[2], stride = 8 * cols;
  size_t scales = SCALED * rows * cols / GROUP * element_bytes(SCALES);
  Matrix w = {.row_scales = take(4 * rows), .rows = rows, .cols = cols};
  w.data = calloc(panel_count(&w), panel_bytes(cols));

  PackArgs pack = {.w = w, .data = take(rows * cols * BITS / 8), .rows = rows, .task_rows = rows};
  pack.scales = take(scales), pack.biases = take(BIASES * scales);
  faultbook_entry_pack(&pack, 0);

  PrepareRowsArgs x = {.w = w, .x = take(4 * tokens * cols), .stride = stride};
  x.out = malloc(tokens * stride);
  for (int t = 0; t < tokens; t++) faultbook_entry_prepare_rows(&x, t);

  CpuProductArgs a = {.w = w, .x = x.out, .x_stride = stride, .slots = tokens, .fanout = 1};
  a.out = malloc(4 * tokens * rows), a.out_stride = rows, a.multiplier = 1;
  a.task_panels = panel_count(&w), a.task_slots = tokens, a.slot_blocks = 1;
  faultbook_entry_linear(&a, 0);
  return fwrite(a.out, 4 * rows, tokens, stdout) != (size_t)tokens;
}
