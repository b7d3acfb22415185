// PTX arithmetic that C has no operator for. Includes no system header, because every translated
// kernel pays for what is parsed here.
#pragma once

typedef __UINT8_TYPE__ u8;
typedef __UINT16_TYPE__ u16;
typedef __UINT32_TYPE__ u32;
typedef __UINT64_TYPE__ u64;
typedef unsigned __int128 u128;
typedef __INT8_TYPE__ s8;
typedef __INT16_TYPE__ s16;
typedef __INT32_TYPE__ s32;
typedef __INT64_TYPE__ s64;
typedef __int128 s128;
typedef float f32;
typedef double f64;

#define INLINE static inline __attribute__((always_inline, unused))
#define EXPORT __attribute__((visibility("default")))
#define LIKELY(x) __builtin_expect(!!(x), 1)
#define UNLIKELY(x) __builtin_expect(!!(x), 0)

#define PUN(From, To, x) \
  (((union {             \
     From from;          \
     To to;              \
   }){.from = (x)})      \
       .to)
#define as_f32(x) PUN(u32, f32, x)
#define as_f64(x) PUN(u64, f64, x)
#define f32_bits(x) PUN(f32, u32, x)
#define f64_bits(x) PUN(f64, u64, x)

typedef enum { RN, RZ, RM, RP, RNA } Rounding;
typedef enum { F16, BF16, TF32, E4M3, E5M2, E2M3, E3M2, E2M1, F32, S8, U8, S4, U4 } Format;
typedef enum { ADD, MUL, FMA, DIV, SQRT } Operation;
enum { FTZ = 1, SAT = 2, RELU = 4, SATFINITE = 8 };

// The code in `format` for x.
EXPORT u32 sim_narrow(f64 x, Format format, Rounding rounding, u32 flags) __attribute__((const));
EXPORT f32 sim_widen(u32 code, Format format) __attribute__((const));
// a * b + c in F16 or BF16, rounded once.
EXPORT u32 sim_half_fma(u32 a, u32 b, u32 c, Format format, u32 flags) __attribute__((const));
// An integer rounded to `precision` significant bits.
EXPORT f64 sim_round_integer(s128 x, u32 precision, Rounding rounding) __attribute__((const));
EXPORT f32 sim_directed_f32(Operation operation, Rounding rounding, f32 a, f32 b, f32 c);
EXPORT f64 sim_directed_f64(Operation operation, Rounding rounding, f64 a, f64 b, f64 c);
EXPORT u64 sim_reverse_bits(u64 x) __attribute__((const));
EXPORT u32 sim_nth_set_bit(u32 mask, u32 base, s32 offset) __attribute__((const));

INLINE f32 widen_bf16(u32 code) { return as_f32(code << 16); }

INLINE f32 widen_f16(u32 code) {
  u32 magnitude = code & 0x7fff, sign = (code & 0x8000) << 16;
  if (UNLIKELY(magnitude >= 0x7c00)) return as_f32(sign | 0x7f800000 | magnitude << 13);
  // Scaling a subnormal float would be exact too, but takes some processors a hundred cycles.
  if (UNLIKELY(magnitude < 0x400)) return as_f32(sign | f32_bits((f32)magnitude * 0x1p-24f));
  return as_f32(sign | ((magnitude << 13) + (112u << 23)));
}

INLINE f32 flush_f32(f32 x) {
  return f32_bits(x) & 0x7f800000 ? x : as_f32(f32_bits(x) & 1u << 31);
}
INLINE f64 flush_f64(f64 x) { return __builtin_fabs(x) < 0x1p-1022 ? x * 0 : x; }
INLINE u32 flush_f16(u32 code) { return code & 0x7c00 ? code : code & 0x8000; }
INLINE u32 flush_bf16(u32 code) { return code & 0x7f80 ? code : code & 0x8000; }
INLINE f64 saturate(f64 x) { return x > 0 ? (x < 1 ? x : 1) : 0; }

// Unlike fmin and fmax, PTX orders the two zeros.
#define EXTREMES(T, bits, from_bits)                 \
  INLINE T min_##T(T a, T b) {                       \
    if (a == b) return from_bits(bits(a) | bits(b)); \
    return a < b || b != b ? a : b;                  \
  }                                                  \
  INLINE T max_##T(T a, T b) {                       \
    if (a == b) return from_bits(bits(a) & bits(b)); \
    return a > b || b != b ? a : b;                  \
  }
EXTREMES(f32, f32_bits, as_f32)
EXTREMES(f64, f64_bits, as_f64)

INLINE s128 clamp(s128 x, s128 low, s128 high) { return x < low ? low : x > high ? high : x; }

INLINE u64 to_signed(f64 x, u32 bits, u64 nan) {
  u64 limit = (u64)1 << (bits - 1);
  return x != x ? nan : x >= (f64)limit ? limit - 1 : x <= -(f64)limit ? -limit : (u64)(s64)x;
}

INLINE u64 to_unsigned(f64 x, u32 bits, u64 nan) {
  return x != x                                 ? nan
         : x >= 2 * (f64)((u64)1 << (bits - 1)) ? ~(u64)0 >> (64 - bits)
         : x <= 0                               ? 0
                                                : (u64)x;
}

INLINE u64 low_bits(u32 count) { return count >= 64 ? ~(u64)0 : ((u64)1 << count) - 1; }

INLINE u64 extract_bits(u64 x, u32 start, u32 length, u32 bits, int is_signed) {
  start &= 0xff, length &= 0xff;
  if (!length) return 0;
  u32 present = start >= bits ? 0 : length < bits - start ? length : bits - start;
  u64 field = present ? x >> start & low_bits(present) : 0;
  u32 top = start + length > bits ? bits - 1 : start + length - 1;
  return is_signed && x >> top & 1 ? field | ~low_bits(present) : field;
}

INLINE u64 insert_bits(u64 field, u64 x, u32 start, u32 length) {
  start &= 0xff;
  if (start >= 64) return x;
  u64 mask = low_bits(length & 0xff) << start;
  return (x & ~mask) | (field << start & mask);
}

INLINE u32 permute_byte(u64 bytes, u32 selector) {
  u8 byte = bytes >> 8 * (selector & 7);
  return selector & 8 ? (u8)((s8)byte >> 7) : byte;
}

INLINE u32 permute(u32 a, u32 b, u32 selectors) {
  u64 bytes = (u64)b << 32 | a;
  return permute_byte(bytes, selectors) | permute_byte(bytes, selectors >> 4) << 8 |
         permute_byte(bytes, selectors >> 8) << 16 | permute_byte(bytes, selectors >> 12) << 24;
}
