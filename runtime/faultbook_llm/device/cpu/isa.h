// Which instruction sets the processor has, the system saves, and this compiler knows.
#pragma once

// As in isa.py.
enum { PORTABLE = 1, SDOT = 2, AVX2 = 4, AVX_VNNI = 8, AVX512_VNNI = 16, AVX512_BF16 = 32 };

#if defined(__x86_64__)
#include <cpuid.h>

static int has(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

int supported_isas(void) {
  unsigned a, b, c, d, saved, more = 0;
  if (!__get_cpuid(1, &a, &b, &c, &d) || !has(c, bit_FMA | bit_F16C | bit_OSXSAVE)) return PORTABLE;
  __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));
  __get_cpuid_count(7, 1, &more, &b, &c, &d);
  if (!has(saved, 6) || !__get_cpuid_count(7, 0, &a, &b, &c, &d) || !has(b, bit_AVX2)) {
    return PORTABLE;
  }
  int isas = PORTABLE | AVX2;
#if __has_include(<avxvnniintrin.h>)
  if (has(more, bit_AVXVNNI)) isas |= AVX_VNNI;
#endif
#if __has_include(<avx512bf16intrin.h>)
  if (has(saved, 0xe0) && has(b, bit_AVX512F | bit_AVX512BW | bit_AVX512VL) &&
      has(c, bit_AVX512VNNI)) {
    isas |= AVX512_VNNI | (has(more, bit_AVX512BF16) ? AVX512_BF16 : 0);
  }
#endif
  return isas;
}

#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

int supported_isas(void) { return PORTABLE | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? SDOT : 0); }

#elif defined(__ARM_FEATURE_DOTPROD)

int supported_isas(void) { return PORTABLE | SDOT; }

#else

int supported_isas(void) { return PORTABLE; }

#endif
