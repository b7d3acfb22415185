// What the processor can do at most: read memory, and multiply as a layout's tile does.
#include "panel.h"

#if INTEGERS
#include "dot.h"
typedef Ints Sums;
typedef Levels Weights;
#else
#include "tile_dense.h"
typedef Floats Sums;
typedef Floats Weights;
#endif

typedef struct {
  const float* data;
  float* out;
  int count;
  int streams;
} LimitArgs;

// A task is `count` floats. Whether one stream or four read faster depends on the processor.
KERNEL(read_all, LimitArgs) {
  const float* from = args->data + (size_t)task * args->count;
  int apart = args->streams == 1 ? LANES : args->count / 4, step = 4 * LANES / args->streams;
  Floats sums[4] = {{0}};
  for (int i = 0; i < args->count / args->streams; i += step) {
    UNROLL for (int s = 0; s < 4; s++) sums[s] += load(from + s * apart + i);
  }
  args->out[task] = sum_lanes(sums[0] + sums[1] + sums[2] + sums[3]);
}

// Leaves the number of multiplications that the task did. Its operands never leave the cache.
KERNEL(multiply_all, LimitArgs) {
  enum { ROWS = REGISTERS == 16 ? 5 : 8 };
  Sums sums[ROWS][2];
  UNROLL for (int t = 0; t < ROWS; t++) sums[t][0] = sums[t][1] = (Sums){0};
  for (int i = 0; i < args->count; i++) {
    const float* at = args->data + i % 8 * 2 * LANES;
    Weights low = (Weights)load(at), high = (Weights)load(at + LANES);
    UNROLL for (int t = 0; t < ROWS; t++) {
      Ints word = splat_word(at + t);
      sums[t][0] = dot(sums[t][0], low, word), sums[t][1] = dot(sums[t][1], high, word);
#if defined(NARROW_DOTS) && USE_AVX2
      // Or the compiler forms all the products first, and spills them.
      __asm__ volatile("" : "+x"(sums[t][0]), "+x"(sums[t][1]));
#endif
    }
  }
  // The data are zeros, and so are the sums, but the compiler cannot know that.
  float total = (float)args->count * ROWS * PANEL * (INTEGERS ? 4 : 1 + PAIRED);
  UNROLL for (int t = 0; t < ROWS; t++) total += sum_lanes((Floats)sums[t][0] + (Floats)sums[t][1]);
  args->out[task] = total;
}
