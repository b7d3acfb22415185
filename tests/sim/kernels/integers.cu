#include "cases.cuh"

CASES(integers32) {
  INPUTS(u32, a, b, c);
  int s = a, t = b;
  CASE(mad, a * b + c);
  CASE(mulhi_u, __umulhi(a, b));
  CASE(mulhi_s, __mulhi(s, t));
  CASE(wide_s, (s64)s * t);
  CASE(mul24_s, __mul24(s, t));
  CASE(mul24_hi, PTX("mul24.hi.u32 %0, %1, %2"));
  CASE(div_u, b ? a / b : 0);
  CASE(div_s, t && t != -1 ? s / t : 0);
  CASE(rem_s, t && t != -1 ? s % t : 0);
  CASE(div_by_seven, s / 7);
  CASE(min_s, min(s, t));
  CASE(max_u, max(a, b));
  CASE(abs, abs(s));
  CASE(sad, __sad(s, t, c));
  CASE(add_sat, PTX("add.sat.s32 %0, %1, %2"));
  CASE(shl, PTX("shl.b32 %0, %1, %2"));
  CASE(shr_u, PTX("shr.u32 %0, %1, %2"));
  CASE(shr_s, PTX("shr.s32 %0, %1, %2"));
  CASE(funnel_l, __funnelshift_l(a, b, c));
  CASE(funnel_rc, __funnelshift_rc(a, b, c));
  CASE(popc, __popc(a));
  CASE(clz, __clz(a));
  CASE(ffs, __ffs(a));
  CASE(brev, __brev(a));
  CASE(bfind_s, PTX("bfind.s32 %0, %1"));
  CASE(fns, __fns(a, b % 32, c % 4 + 1));
  CASE(bfe_u, PTX("bfe.u32 %0, %1, %2, %3"));
  CASE(bfe_s, PTX("bfe.s32 %0, %1, %2, %3"));
  CASE(bfi, PTX("bfi.b32 %0, %1, %2, %3, 7"));
  CASE(bmsk, PTX("bmsk.clamp.b32 %0, %1, %2"));
  CASE(szext, PTX("szext.wrap.s32 %0, %1, %2"));
  CASE(prmt, PTX("prmt.b32 %0, %1, %2, %3"));
  CASE(prmt_f4e, PTX("prmt.b32.f4e %0, %1, %2, %3"));
  CASE(lop3, PTX("lop3.b32 %0, %1, %2, %3, (0xf0 & 0xcc) | 0xaa"));
  CASE(lop3_select, PTX("lop3.b32 %0, %1, %2, %3, 0xca"));
  CASE(dp4a, PTX("dp4a.u32.s32 %0, %1, %2, %3"));
  CASE(dp2a, __dp2a_hi(s, t, (int)c));
  CASE(borrow, PTX("{.reg .u32 low; sub.cc.u32 low, %1, %2; subc.u32 %0, %3, 0;} mov.b32 %0, %0"));
  CASE(narrow_sat, PTX("cvt.sat.s8.s32 %0, %1"));
  CASE(pack_sat, PTX("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3"));
  CASE(set, PTX("set.lt.u32.s32 %0, %1, %2"));
  CASE(slct, PTX("slct.u32.s32 %0, %1, %2, %3"));
  CASE(short_product, (short)((short)a * (signed char)b));
  CASE(bytes_add, __vadd4(a, b));
  CASE(bytes_subtract_sat, __vsubss4(a, b));
  CASE(bytes_difference, __vabsdiffu4(a, b));
  CASE(bytes_distance, __vsadu4(a, b));
  CASE(bytes_compare, __vcmpgtu4(a, b));
  CASE(halves_max, __vmaxs2(a, b));
  CASE(halves_add, __vadd2(a, b));
  CASE(halves_add_max, __viaddmax_s16x2_relu(a, b, c));
  CASE(max3, __vimax3_s32_relu(s, t, c));
}

CASES(integers64) {
  INPUTS(u64, a, b, c);
  s64 s = a, t = b;
  CASE(mad, a * b + c);
  CASE(mulhi_u, __umul64hi(a, b));
  CASE(mulhi_s, __mul64hi(s, t));
  CASE(div_u, b ? a / b : 0);
  CASE(rem_s, t && t != -1 ? s % t : 0);
  CASE(shr_s, s >> b % 64);
  CASE(clz, __clzll(a));
  CASE(brev, __brevll(a));
  CASE(carry, (u64)(((unsigned __int128)c << 64 | a) + b >> 64));
}
