// Declares a CPU kernel: a function that the pool calls once for each task of a launch.
//
//   KERNEL(scale, ScaleArgs) { args->x[task] *= args->factor; }
//
// The size of the struct is exported too, so that a launch with other arguments is refused. So is
// a sample with -2 in each member, whose bytes show which members are ints and which are floats.
#pragma once

#define FAULTBOOK_4_TIMES(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
#define FAULTBOOK_16_TIMES(...) FAULTBOOK_4_TIMES(FAULTBOOK_4_TIMES(__VA_ARGS__))
#define FAULTBOOK_SAMPLE {FAULTBOOK_16_TIMES(FAULTBOOK_16_TIMES(-2))}
// Newer compilers refuse a number for a pointer, unless they are told otherwise.
#define FAULTBOOK_ALLOW_NUMBERS \
  _Pragma("GCC diagnostic push") _Pragma("GCC diagnostic ignored \"-Wint-conversion\"")
#define FAULTBOOK_RESTORE _Pragma("GCC diagnostic pop")

#define KERNEL(name, Args)                                                       \
  FAULTBOOK_ALLOW_NUMBERS const Args faultbook_sample_##name = FAULTBOOK_SAMPLE; \
  FAULTBOOK_RESTORE const int faultbook_kernel_##name = (int)sizeof(Args);       \
  void faultbook_entry_##name(const Args* args, __attribute__((unused)) int task)
