// Rounding to and from the narrow floating-point formats, and the directed rounding modes.
#include "numeric.h"

#include <fenv.h>
#include <math.h>

typedef struct {
  u32 exponent_bits, fraction_bits;
  u32 largest;   // the code of the largest finite value
  u32 overflow;  // infinity, where the format has one
  u32 nan;
} Layout;

static const Layout layouts[] = {
    [F16] = {5, 10, 0x7bff, 0x7c00, 0x7fff},
    [BF16] = {8, 7, 0x7f7f, 0x7f80, 0x7fff},
    [TF32] = {8, 10, 0x3fbff, 0x3fc00, 0x3ffff},
    [E4M3] = {4, 3, 0x7e, 0x7e, 0x7f},
    [E5M2] = {5, 2, 0x7b, 0x7c, 0x7f},
    [E2M3] = {2, 3, 0x1f, 0x1f, 0x1f},
    [E3M2] = {3, 2, 0x1f, 0x1f, 0x1f},
    [E2M1] = {2, 1, 0x7, 0x7, 0x7},
    [F32] = {8, 23, 0x7f7fffff, 0x7f800000, 0x7fffffff},
};

// Drops the low `shift` bits (1 to 63) of a magnitude.
INLINE u64 round_off(u64 magnitude, u32 shift, int negative, Rounding rounding) {
  u64 kept = magnitude >> shift, rest = magnitude & low_bits(shift), half = (u64)1 << (shift - 1);
  if (rounding == RN) return kept + (rest + (kept & 1) > half);
  if (rounding == RNA) return kept + (rest >= half);
  return kept + (rest && rounding == (negative ? RM : RP));
}

INLINE u32 narrow(f64 x, const Layout* to, Rounding rounding, u32 flags) {
  if (flags & SAT) x = saturate(x);
  if (x != x) return to->nan;
  if (flags & RELU && signbit(x)) return 0;
  u32 negative = f64_bits(x) >> 63, sign = negative << (to->exponent_bits + to->fraction_bits);
  if (isinf(x)) return sign | (flags & SATFINITE ? to->largest : to->overflow);

  s32 stored = f64_bits(x) >> 52 & 0x7ff, least = 2 - (1 << (to->exponent_bits - 1));
  s32 exponent = stored - 1023, scale = exponent < least ? least : exponent;
  u64 significand = (f64_bits(x) & low_bits(52)) | (u64)(stored != 0) << 52;
  u32 shift = 52 - to->fraction_bits + (scale - exponent);
  // The leading bit of a normal value carries into the exponent field.
  u64 code = ((u64)(scale - least) << to->fraction_bits) +
             round_off(significand, shift > 63 ? 63 : shift, negative, rounding);
  if (code > to->largest) {
    int inward = rounding == RZ || rounding == (negative ? RP : RM);
    code = inward || flags & SATFINITE ? to->largest : to->overflow;
  }
  if (flags & FTZ && code >> to->fraction_bits == 0) code = 0;
  return sign | code;
}

u32 sim_narrow(f64 x, Format format, Rounding rounding, u32 flags) {
  return narrow(x, &layouts[format], rounding, flags) << (format == TF32 ? 13 : 0);
}

f32 sim_widen(u32 code, Format format) {
  const Layout* from = &layouts[format];
  u32 width = from->exponent_bits + from->fraction_bits, magnitude = code & low_bits(width);
  s32 stored = magnitude >> from->fraction_bits, bias = (1 << (from->exponent_bits - 1)) - 1;
  u32 significand = (magnitude & low_bits(from->fraction_bits)) | (stored != 0)
                                                                      << from->fraction_bits;
  f64 unit = as_f64((u64)(1023 + (stored ? stored : 1) - bias - from->fraction_bits) << 52);
  f32 value = magnitude <= from->largest    ? significand * unit
              : magnitude == from->overflow ? INFINITY
                                            : NAN;
  return code >> width & 1 ? -value : value;
}

// a + b with its last bit set when inexact, so that rounding it again equals rounding once.
INLINE f64 add_to_odd(f64 a, f64 b) {
  f64 sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
  if (LIKELY(error == 0) || !isfinite(sum) || f64_bits(sum) & 1) return sum;
  return as_f64(f64_bits(sum) + ((error > 0) == (sum > 0) ? 1 : -1));
}

u32 sim_half_fma(u32 a, u32 b, u32 c, Format format, u32 flags) {
  if (format == BF16) {
    f64 sum = add_to_odd((f64)widen_bf16(a) * widen_bf16(b), widen_bf16(c));
    return narrow(sum, &layouts[BF16], RN, flags);
  }
  f64 sum = add_to_odd((f64)widen_f16(a) * widen_f16(b), widen_f16(c));
  return narrow(sum, &layouts[F16], RN, flags);
}

f64 sim_round_integer(s128 x, u32 precision, Rounding rounding) {
  u64 magnitude = x < 0 ? -x : x;
  s32 excess = magnitude ? 64 - __builtin_clzll(magnitude) - (s32)precision : 0;
  f64 value = excess > 0 ? ldexp(round_off(magnitude, excess, x < 0, rounding), excess) : magnitude;
  return x < 0 ? -value : value;
}

static const int host_modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};

// The volatiles pin the operation between the two changes of mode.
#define DIRECTED(T, fused, root)                                              \
  T sim_directed_##T(Operation operation, Rounding rounding, T a, T b, T c) { \
    volatile T x = a, result;                                                 \
    fesetround(host_modes[rounding]);                                         \
    result = operation == ADD   ? x + b                                       \
             : operation == MUL ? x * b                                       \
             : operation == FMA ? fused(x, b, c)                              \
             : operation == DIV ? x / b                                       \
                                : root(x);                                    \
    fesetround(FE_TONEAREST);                                                 \
    return result;                                                            \
  }
DIRECTED(f32, fmaf, sqrtf)
DIRECTED(f64, fma, sqrt)

u64 sim_reverse_bits(u64 x) {
  u64 reversed = 0;
  for (int bit = 0; bit < 64; bit++) reversed = reversed << 1 | (x >> bit & 1);
  return reversed;
}

u32 sim_nth_set_bit(u32 mask, u32 base, s32 offset) {
  if (!offset) return base < 32 && mask >> base & 1 ? base : ~0u;
  s32 step = offset > 0 ? 1 : -1;
  for (u32 bit = base; bit < 32; bit += step) {
    if (mask >> bit & 1 && !(offset -= step)) return bit;
  }
  return ~0u;
}
