// Declares a CPU kernel: a function that the pool calls once for each task of a launch.
//
//   KERNEL(scale, ScaleArgs) { args->x[task] *= args->factor; }
//
// The size of the struct is exported too, so that a launch with other arguments is refused. So is
// a sample with -2 in each member, whose bytes show which members are ints and which are floats.
#pragma once
// The sample has more values than most structs have members, of which compilers would warn.
#pragma GCC system_header

#define FAULTBOOK_4_TIMES(...) __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__
#define FAULTBOOK_16_TIMES(...) FAULTBOOK_4_TIMES(FAULTBOOK_4_TIMES(__VA_ARGS__))
#define FAULTBOOK_SAMPLE {FAULTBOOK_16_TIMES(FAULTBOOK_16_TIMES(-2))}
// Compilers refuse a number for a pointer, or warn of the sample's shape, unless told otherwise.
#define FAULTBOOK_PRAGMA(text) _Pragma(#text)
#define FAULTBOOK_IGNORE(warning) FAULTBOOK_PRAGMA(GCC diagnostic ignored warning)
#define FAULTBOOK_ALLOW_NUMBERS                                       \
  _Pragma("GCC diagnostic push") FAULTBOOK_IGNORE("-Wint-conversion") \
      FAULTBOOK_IGNORE("-Wmissing-braces") FAULTBOOK_IGNORE("-Wexcess-initializers")
#define FAULTBOOK_RESTORE _Pragma("GCC diagnostic pop")

#define KERNEL(name, Args)                                                       \
  FAULTBOOK_ALLOW_NUMBERS const Args faultbook_sample_##name = FAULTBOOK_SAMPLE; \
  FAULTBOOK_RESTORE const int faultbook_kernel_##name = (int)sizeof(Args);       \
  void faultbook_entry_##name(const Args* args, __attribute__((unused)) int task)
