// Reads memory as fast as the pool's threads can. A task is one slice.
#include "simd.h"

typedef struct {
  const float* data;
  float* sums;
  int count;
} ReadArgs;

KERNEL(read_all, ReadArgs) {
  // Several streams at once, as one alone does not keep a core's memory requests busy.
  enum { STREAMS = 4 };
  const float* slice = args->data + (size_t)task * args->count;
  Floats sums[STREAMS] = {{0}};
  for (int i = 0; i < args->count / STREAMS; i += LANES) {
    UNROLL for (int s = 0; s < STREAMS; s++) sums[s] +=
        load(slice + s * (args->count / STREAMS) + i);
  }
  args->sums[task] = sum_lanes(sums[0] + sums[1] + sums[2] + sums[3]);
}
