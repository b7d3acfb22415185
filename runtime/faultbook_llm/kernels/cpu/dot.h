// Adds to each lane the products of its four levels and the same four int8 activations.
//
// Without an instruction for that, sums are kept as two int16 to a lane. At most DOT_RUN calls fit
// them, and `widen_dots` then makes them one int32. Every variant is exact, so all of them agree.
#pragma once

#include "panel.h"

#if USE_VNNI || USE_SDOT

#define DOT_RUN 1

INLINE Ints dot(Ints sums, Levels levels, Ints x) {
#ifdef __ARM_FEATURE_DOTPROD
  return (Ints)vdotq_s32((int32x4_t)sums, (int8x16_t)levels, (int8x16_t)x);
#elif USE_SDOT
  // As assembly, since no one option turns the instruction on in GCC, Clang and Zig.
  __asm__(".arch armv8.2-a+dotprod\nsdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(levels), "w"(x));
  return sums;
#elif LANES == 16
  return (Ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)levels, (__m512i)x);
#else
  return (Ints)_mm256_dpbusd_epi32((__m256i)sums, (__m256i)levels, (__m256i)x);
#endif
}

#else

#define NARROW_DOTS
#define DOT_RUN (TOP_LEVEL < 16 ? 8 : TOP_LEVEL < 32 ? 4 : TOP_LEVEL < 64 ? 2 : 1)

typedef int16_t Shorts __attribute__((vector_size(VECTOR_BYTES)));
typedef uint16_t Pairs __attribute__((vector_size(VECTOR_BYTES)));

INLINE Shorts low_bytes(Pairs pairs) { return (Shorts)(pairs << 8) >> 8; }

INLINE Ints dot(Ints sums, Levels levels, Ints x) {
#if USE_AVX2
  __m256i a = (__m256i)levels, b = (__m256i)x;
  // The instruction wants one side unsigned, so the activations take the levels' signs.
  if (SIGNED_LEVELS) b = _mm256_sign_epi8(b, a), a = _mm256_abs_epi8(a);
  Shorts next = (Shorts)sums + (Shorts)_mm256_maddubs_epi16(a, b);
  // Without this the compiler regroups the integer sums, and spills the products.
  __asm__("" : "+x"(next));
  return (Ints)next;
#else
  Shorts even = low_bytes((Pairs)levels) * low_bytes((Pairs)x);
  return (Ints)((Shorts)sums + even + ((Shorts)levels >> 8) * ((Shorts)x >> 8));
#endif
}

INLINE Ints widen_dots(Ints sums) {
#if USE_AVX2
  return (Ints)_mm256_madd_epi16((__m256i)sums, _mm256_set1_epi16(1));
#else
  return ((Ints)((Words)sums << 16) >> 16) + (sums >> 16);
#endif
}

#endif
