#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp4.h>
#include <cuda_fp6.h>
#include <cuda_fp8.h>

#include "cases.cuh"

CASES(singles) {
  INPUTS(float, a, b, c);
  CASE(add_rn, __fadd_rn(a, b));
  CASE(add_rz, __fadd_rz(a, b));
  CASE(sub_rp, __fsub_ru(a, b));
  CASE(mul_rm, __fmul_rd(a, b));
  CASE(fma_rn, fmaf(a, b, c));
  CASE(fma_rm, __fmaf_rd(a, b, c));
  CASE(div_rn, a / b);
  CASE(div_rp, __fdiv_ru(a, b));
}

CASES(doubles) {
  INPUTS(double, a, b, c);
  CASE(add_rm, __dadd_rd(a, b));
  CASE(mul_rz, __dmul_rz(a, b));
  CASE(fma_rn, fma(a, b, c));
  CASE(div_rp, __ddiv_ru(a, b));
}

CASES(halves) {
  INPUTS(__half, a, b, c);
  CASE(add_rn, __hadd(a, b));
  CASE(sub_rn, __hsub2({c, a}, {c, b}).y);
  CASE(mul_rn, __hmul2({a, c}, {b, c}).x);
  CASE(fma_rn, __hfma2({c, a}, {c, b}, {a, c}).y);
}

CASES(bfloats) {
  INPUTS(__nv_bfloat16, a, b, c);
  CASE(add_rn, __hadd(a, b));
  CASE(sub_rn, __hsub2({c, a}, {c, b}).y);
  CASE(mul_rn, __hmul2({a, c}, {b, c}).x);
#if __CUDA_ARCH__ >= 800
  CASE(fma_rn, __hfma2({c, a}, {c, b}, {a, c}).y);
#endif
}

CASES(exact) {
  INPUTS(float, a, b, c);
  INPUTS(s64, whole, unused, also_unused);
  CASE(min, fminf(a, b));
  CASE(max, fmaxf(a, b));
  CASE(copysign, copysignf(a, b));
  CASE(sqrt, sqrtf(a));
  CASE(saturate, __saturatef(a));
  CASE(rint, rintf(a));
  CASE(floor, floorf(a));
  CASE(unordered, (float)!(a < b));
  CASE(to_int, (double)__float2int_rn(a));
  CASE(to_unsigned, (double)__float2uint_ru(a));
  CASE(from_int, (float)(int)whole);
  CASE(f16, __half2float(__floats2half2_rn(b, a).y));
  CASE(bf16, __bfloat162float(__floats2bfloat162_rn(a, b).x));
  CASE(e4m3, (float)__nv_fp8_e4m3(a));
  CASE(e5m2, ((float2)__nv_fp8x2_e5m2(make_float2(b, a))).y);
  CASE(e2m1, (float)__nv_fp4_e2m1(a));
  CASE(f16_max, (float)__hmax(__float2half(a), __float2half(b)));
  CASE(f16_less, (float)__hlt2(__floats2half2_rn(c, a), __floats2half2_rn(c, b)).y);
}

// CUDA's headers do these in integer arithmetic on old GPUs, and with one instruction on new ones.
CASES(emulated) {
  INPUTS(float, a, b, c);
  INPUTS(u16, x, y, z);
  INPUTS(s64, whole, unused, also_unused);
  __nv_bfloat16 p = __ushort_as_bfloat16(x), q = __ushort_as_bfloat16(y);
  CASE(bf16_rn, (float)__float2bfloat16_rn(a));
  CASE(bf16_rz, (float)__float2bfloat16_rz(a));
  CASE(bf16_rm, (float)__float2bfloat16_rd(a));
  CASE(bf16_rp, (float)__float2bfloat16_ru(a));
  CASE(bf16_from_double, (float)__double2bfloat16((double)a * b));
  CASE(bf16_from_long, (float)__ll2bfloat16_rn(whole));
  CASE(bf16_from_long_rm, (float)__ll2bfloat16_rd(whole));
  CASE(bf16_to_int, (float)__bfloat162int_rn(p));
  CASE(bf16_min, (float)__hmin(p, q));
  // The emulation in CUDA 12.9 does not order the two zeros, so it is not asked to.
  CASE(bf16_max_nan, (float)__hmax_nan(p, __ushort_as_bfloat16(y | 1)));
  CASE(bf16_compare, (float)__hgeu(p, q));
  CASE(f16_max, (float)__hmax(__ushort_as_half(x), __ushort_as_half(y)));
  CASE(to_e4m3, (float)__nv_cvt_float2_to_fp8x2(make_float2(a, b), __NV_SATFINITE, __NV_E4M3));
  CASE(to_e5m2, (float)__nv_cvt_float2_to_fp8x2(make_float2(a, b), __NV_SATFINITE, __NV_E5M2));
  CASE(from_e4m3, (float)__half2(__nv_cvt_fp8x2_to_halfraw2(x, __NV_E4M3)).y);
  CASE(from_e5m2, (float)__half2(__nv_cvt_fp8x2_to_halfraw2(x, __NV_E5M2)).x);
  CASE(to_e2m1, (float)__nv_cvt_float2_to_fp4x2(make_float2(a, b), __NV_E2M1, cudaRoundNearest));
  CASE(from_e2m1, (float)__half2(__nv_cvt_fp4x2_to_halfraw2(x, __NV_E2M1)).y);
  CASE(to_e2m3, (float)__nv_cvt_float_to_fp6(a, __NV_E2M3, cudaRoundNearest));
  CASE(to_e3m2, (float)__nv_cvt_float_to_fp6(a, __NV_E3M2, cudaRoundNearest));
}

// NVIDIA's math library: long chains of instructions in which any wrong one shows.
CASES(library) {
  INPUTS(float, a, b, c);
  CASE(exp, expf(a));
  CASE(log, logf(a));
  CASE(tanh, tanhf(a));
  CASE(rsqrt, rsqrtf(a));
  CASE(sin, sinf(a));
  CASE(arctan2, atan2f(a, b));
  CASE(power, powf(a, b));
  CASE(fmod, fmodf(a, b));
  CASE(cbrt, cbrtf(a));
  CASE(erf, erff(a));
  CASE(exp_double, exp((double)a));
  CASE(log_double, log((double)a));
  CASE(cos_double, cos((double)a));
  CASE(power_double, pow((double)a, (double)b));
}
