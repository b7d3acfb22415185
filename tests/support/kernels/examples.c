#include "kernel.h"

typedef struct {
  float* x;
  float factor;
  int count;
} ScaleArgs;

KERNEL(scale, ScaleArgs) {
  if (task < args->count) args->x[task] *= args->factor;
}

typedef struct {
  unsigned* x;
  int size;
} MixArgs;

// Updates in place, so a task that is lost, repeated or out of turn changes the result.
KERNEL(mix, MixArgs) { args->x[task] = 3 * args->x[task] + args->size; }
