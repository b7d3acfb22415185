// Eight-lane vectors: AVX2, FMA and F16C where the build has them, vector extensions elsewhere.
// Kernels are built without contraction, so the order of rounding is exactly as written.
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "arguments.h"
#include "kernel.h"

#ifdef __AVX2__
#include <immintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

typedef float f32x8 __attribute__((vector_size(32)));
typedef int32_t i32x8 __attribute__((vector_size(32)));
typedef uint32_t u32x8 __attribute__((vector_size(32)));
typedef uint16_t u16x16 __attribute__((vector_size(32)));
typedef uint16_t u16x8 __attribute__((vector_size(16)));
typedef uint8_t u8x8 __attribute__((vector_size(8)));

static const i32x8 LANES = {0, 1, 2, 3, 4, 5, 6, 7};

INLINE int min(int a, int b) { return a < b ? a : b; }
INLINE int max(int a, int b) { return a > b ? a : b; }
INLINE int ceil_div(int a, int b) { return (a + b - 1) / b; }

INLINE f32x8 splat(float x) { return (f32x8){x, x, x, x, x, x, x, x}; }

INLINE f32x8 load(const void* from) {
  f32x8 v;
  memcpy(&v, from, sizeof v);
  return v;
}

INLINE void store(void* to, f32x8 v) { memcpy(to, &v, sizeof v); }

// The first `n` floats, or all eight; the other lanes are zero.
INLINE f32x8 load_some(const float* from, int n) {
  if (n >= 8) return load(from);
  float lanes[8] = {0};
  if (n > 0) memcpy(lanes, from, n * sizeof(float));
  return load(lanes);
}

INLINE void store_some(float* to, f32x8 v, int n) {
  if (n >= 8) {
    store(to, v);
  } else if (n > 0) {
    float lanes[8];
    store(lanes, v);
    memcpy(to, lanes, n * sizeof(float));
  }
}

INLINE f32x8 fma8(f32x8 a, f32x8 b, f32x8 c) {
#ifdef __AVX2__
  return _mm256_fmadd_ps(a, b, c);
#else
  return a * b + c;
#endif
}

INLINE f32x8 pick(i32x8 mask, f32x8 yes, f32x8 no) {
  return (f32x8)((mask & (i32x8)yes) | (~mask & (i32x8)no));
}

// Gives `b` where either is NaN.
INLINE f32x8 max8(f32x8 a, f32x8 b) {
#ifdef __AVX2__
  return _mm256_max_ps(a, b);
#else
  return pick(a > b, a, b);
#endif
}

INLINE f32x8 abs8(f32x8 x) { return (f32x8)((u32x8)x & 0x7fffffffu); }

INLINE float sum_lanes(f32x8 v) {
  return ((v[0] + v[4]) + (v[2] + v[6])) + ((v[1] + v[5]) + (v[3] + v[7]));
}

INLINE float max_lanes(f32x8 v) {
  float top = v[0];
  UNROLL for (int i = 1; i < 8; i++) top = v[i] > top ? v[i] : top;
  return top;
}

// Adding this rounds a float below 2^22 to an integer, which lands in the sum's low bits.
#define ROUNDER 12582912.0f

// Within about an ulp. Zero below -87, clamped above 88, and NaN for NaN.
INLINE f32x8 exp8(f32x8 x) {
  i32x8 vanishes = x < -87.0f;
  x = pick(x > 88.0f, splat(88.0f), max8(splat(-87.0f), x));
  f32x8 shifted = fma8(x, splat(1.44269504f), splat(ROUNDER));
  f32x8 n = shifted - ROUNDER;
  // ln 2 in two parts, the first short enough that its product is exact.
  f32x8 r = fma8(n, splat(2.12194440e-4f), fma8(n, splat(-0.693359375f), x));
  f32x8 series = splat(1.0f / 5040);
  const float terms[] = {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f};
  UNROLL for (int i = 0; i < 7; i++) series = fma8(series, r, splat(terms[i]));
  f32x8 power = (f32x8)(((u32x8)shifted + 127) << 23);
  return pick(vanishes, splat(0), series * power);
}

INLINE f32x8 widen_f16(u16x8 halves) {
#ifdef __AVX2__
  return _mm256_cvtph_ps((__m128i)halves);
#else
  u32x8 bits = __builtin_convertvector(halves, u32x8);
  u32x8 size = (bits & 0x7fffu) << 13;
  u32x8 special = (u32x8)((i32x8)size >= 0x0f800000) & 0x7f800000u;
  return (f32x8)((u32x8)((f32x8)size * 0x1p112f) | special | (bits & 0x8000u) << 16);
#endif
}

INLINE u16x8 narrow_f16(f32x8 x) {
#ifdef __AVX2__
  return (u16x8)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT);
#else
  f32x8 size = abs8(x);
  u32x8 bits = (u32x8)size;
  u32x8 normal = (bits - (112u << 23) + 0xfffu + (bits >> 13 & 1)) >> 13;
  u32x8 subnormal = (u32x8)(size + 0.5f) - 0x3f000000u;
  u32x8 special = 0x7c00u | ((u32x8)(x != x) & 0x200u);
  f32x8 finite = pick(size < 0x1p-14f, (f32x8)subnormal, (f32x8)normal);
  u32x8 half = (u32x8)pick(size < 65536.0f, finite, (f32x8)special);
  return __builtin_convertvector(half | ((u32x8)x >> 16 & 0x8000u), u16x8);
#endif
}

INLINE f32x8 load_f16(const void* from) {
  u16x8 halves;
  memcpy(&halves, from, sizeof halves);
  return widen_f16(halves);
}

// What RMSNorm multiplies a row by, before its weights.
INLINE float inverse_rms(const float* x, int cols, float epsilon) {
  f32x8 even = {0}, odd = {0};
  for (int i = 0; i < cols; i += 16) {
    f32x8 a = load_some(x + i, cols - i), b = load_some(x + i + 8, cols - i - 8);
    even = fma8(a, a, even);
    odd = fma8(b, b, odd);
  }
  float squares = sum_lanes(even + odd);
  // An overflow would scale the row to zero and hide the fault.
  return isinf(squares) ? NAN : 1.0f / sqrtf(squares / cols + epsilon);
}
