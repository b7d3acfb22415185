#include "kernel.h"

typedef struct {
  float* x;
  float factor;
  int count;
} ScaleArgs;

KERNEL(scale, ScaleArgs) {
  if (task < args->count) args->x[task] *= args->factor;
}
