// Declares a CPU kernel: a function that the pool calls once for each task of a launch.
//
//   KERNEL(scale, ScaleArgs) { args->x[task] *= args->factor; }
//
// The size of the struct is exported too, so that a launch with other arguments is refused.
#pragma once

#define KERNEL(name, Args)                               \
  const int faultbook_kernel_##name = (int)sizeof(Args); \
  void faultbook_entry_##name(const Args* args, __attribute__((unused)) int task)
