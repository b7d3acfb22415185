// Vectors of the machine's own width: eight lanes with AVX2, FMA and F16C, and four elsewhere.
// With AVX-512, a file that defines WIDEST_VECTORS gets sixteen. See device/cpu/isa.py for USE_*.
// Kernels are built without contraction, so the order of rounding is exactly as written.
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "arguments.h"
#include "kernel.h"

#if USE_AVX512 && defined(WIDEST_VECTORS)
#define LANES 16
#define LANE_INDEX ((Ints){0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15})
#elif USE_AVX2
#define LANES 8
#define LANE_INDEX ((Ints){0, 1, 2, 3, 4, 5, 6, 7})
#else
#define LANES 4
#define LANE_INDEX ((Ints){0, 1, 2, 3})
#endif

#if USE_AVX2
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if USE_AVX512 || defined(__aarch64__)
#define REGISTERS 32
#else
#define REGISTERS 16
#endif

#define VECTOR_BYTES (4 * LANES)

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 64")
#define ROLLED _Pragma("GCC unroll 1")

typedef float Floats __attribute__((vector_size(VECTOR_BYTES)));
typedef int32_t Ints __attribute__((vector_size(VECTOR_BYTES)));
typedef uint32_t Words __attribute__((vector_size(VECTOR_BYTES)));
// 16 bits to a lane, and one byte.
typedef uint16_t Halves __attribute__((vector_size(2 * LANES)));
typedef uint8_t Bytes __attribute__((vector_size(LANES)));

INLINE int min(int a, int b) { return a < b ? a : b; }
INLINE int max(int a, int b) { return a > b ? a : b; }
INLINE int ceil_div(int a, int b) { return (a + b - 1) / b; }

INLINE Floats splat(float x) { return x - (Floats){0}; }

// The four bytes at `from`, in every lane.
INLINE Ints splat_word(const void* from) {
  int32_t word;
  memcpy(&word, from, sizeof word);
  return word + (Ints){0};
}

INLINE Floats load(const void* from) {
  Floats v;
  memcpy(&v, from, sizeof v);
  return v;
}

INLINE void store(void* to, Floats v) { memcpy(to, &v, sizeof v); }

// The first `n` floats, or a whole vector; the other lanes are zero.
INLINE Floats load_some(const float* from, int n) {
  if (n >= LANES) return load(from);
  float lanes[LANES] = {0};
  if (n > 0) memcpy(lanes, from, n * sizeof(float));
  return load(lanes);
}

INLINE void store_some(float* to, Floats v, int n) {
  if (n >= LANES) {
    store(to, v);
  } else if (n > 0) {
    float lanes[LANES];
    store(lanes, v);
    memcpy(to, lanes, n * sizeof(float));
  }
}

INLINE Floats mul_add(Floats a, Floats b, Floats c) {
#if LANES == 16
  return _mm512_fmadd_ps(a, b, c);
#elif LANES == 8
  return _mm256_fmadd_ps(a, b, c);
#elif defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}

INLINE Floats pick(Ints mask, Floats yes, Floats no) {
  return (Floats)((mask & (Ints)yes) | (~mask & (Ints)no));
}

// These two give `b` where either is NaN.
INLINE Floats larger(Floats a, Floats b) {
#if LANES == 16
  return _mm512_max_ps(a, b);
#elif LANES == 8
  return _mm256_max_ps(a, b);
#else
  return pick(a > b, a, b);
#endif
}

INLINE Floats smaller(Floats a, Floats b) {
#if LANES == 16
  return _mm512_min_ps(a, b);
#elif LANES == 8
  return _mm256_min_ps(a, b);
#else
  return pick(a < b, a, b);
#endif
}

INLINE Floats magnitude(Floats x) { return (Floats)((Words)x & 0x7fffffffu); }

// A bit for each lane of a mask.
INLINE unsigned set_lanes(Ints mask) {
#if LANES == 16
  return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask);
#elif LANES == 8
  return _mm256_movemask_ps((Floats)mask);
#else
  return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8);
#endif
}

INLINE float sum_lanes(Floats v) {
#if LANES == 16
  return _mm512_reduce_add_ps(v);
#elif LANES == 8
  return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
#else
  return (v[0] + v[2]) + (v[1] + v[3]);
#endif
}

INLINE float max_lanes(Floats v) {
#if LANES == 16
  return _mm512_reduce_max_ps(v);
#else
  float top = v[0];
  UNROLL for (int i = 1; i < LANES; i++) top = v[i] > top ? v[i] : top;
  return top;
#endif
}

// Adding this rounds a float below 2^22 to an integer, which lands in the sum's low bits.
#define ROUNDER 12582912.0f

// Within about an ulp. Zero below -87, clamped above 88, and NaN for NaN.
INLINE Floats exponential(Floats x) {
  Ints vanishes = x < -87.0f;
  x = smaller(splat(88.0f), larger(splat(-87.0f), x));
  Floats shifted = mul_add(x, splat(1.44269504f), splat(ROUNDER));
  Floats n = shifted - ROUNDER;
  // ln 2 in two parts, the first short enough that its product is exact.
  Floats r = mul_add(n, splat(2.12194440e-4f), mul_add(n, splat(-0.693359375f), x));
  Floats series = splat(1.0f / 5040);
  const float terms[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f};
  UNROLL for (int i = 0; i < 7; i++) series = mul_add(series, r, splat(terms[i]));
  Floats power = (Floats)(((Words)shifted + 127) << 23);
  return pick(vanishes, splat(0), series * power);
}

INLINE Floats silu(Floats x) { return x / (1.0f + exponential(-x)); }

INLINE Floats widen_f16(Halves halves) {
#if LANES == 16
  return _mm512_cvtph_ps((__m256i)halves);
#elif LANES == 8
  return _mm256_cvtph_ps((__m128i)halves);
#elif defined(__aarch64__)
  return vcvt_f32_f16((float16x4_t)halves);
#else
  Words bits = __builtin_convertvector(halves, Words);
  Words size = (bits & 0x7fffu) << 13;
  Words special = (Words)((Ints)size >= 0x0f800000) & 0x7f800000u;
  return (Floats)((Words)((Floats)size * 0x1p112f) | special | (bits & 0x8000u) << 16);
#endif
}

INLINE Halves narrow_f16(Floats x) {
#if LANES == 8
  return (Halves)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#else
  Floats size = magnitude(x);
  Words bits = (Words)size;
  Words normal = (bits - (112u << 23) + 0xfffu + (bits >> 13 & 1)) >> 13;
  Words subnormal = (Words)(size + 0.5f) - 0x3f000000u;
  Words special = 0x7c00u | ((Words)(x != x) & 0x200u);
  Floats finite = pick(size < 0x1p-14f, (Floats)subnormal, (Floats)normal);
  Words half = (Words)pick(size < 65536.0f, finite, (Floats)special);
  return __builtin_convertvector(half | ((Words)x >> 16 & 0x8000u), Halves);
#endif
}

INLINE Halves load_bytes(const void* from) {
#if LANES == 16
  return (Halves)_mm256_cvtepu8_epi16(_mm_loadu_si128(from));
#elif LANES == 8
  return (Halves)_mm_cvtepu8_epi16(_mm_loadl_epi64(from));
#else
  Bytes bytes;
  memcpy(&bytes, from, sizeof bytes);
  return __builtin_convertvector(bytes, Halves);
#endif
}

// The low byte of each lane.
INLINE Bytes narrow_bytes(Words words) {
#if LANES == 8
  // Left to itself, the compiler takes the lanes out one by one.
  __m256i halves = _mm256_shuffle_epi8((__m256i)words, _mm256_set1_epi32(0x0c080400));
  return (Bytes)(uint32_t __attribute__((vector_size(8)))){((Words)halves)[0], ((Words)halves)[4]};
#else
  return __builtin_convertvector(words, Bytes);
#endif
}

INLINE Floats load_f16(const void* from) {
  Halves halves;
  memcpy(&halves, from, sizeof halves);
  return widen_f16(halves);
}

// What RMSNorm multiplies a row by, before its weights.
INLINE float inverse_rms(const float* x, int cols, float epsilon) {
  Floats even = {0}, odd = {0};
  for (int i = 0; i < cols; i += 2 * LANES) {
    Floats a = load_some(x + i, cols - i), b = load_some(x + i + LANES, cols - i - LANES);
    even = mul_add(a, a, even);
    odd = mul_add(b, b, odd);
  }
  float squares = sum_lanes(even + odd);
  // An overflow would scale the row to zero and hide the fault.
  return isinf(squares) ? NAN : 1.0f / sqrtf(squares / cols + epsilon);
}
