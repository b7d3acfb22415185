// Hand-written PTX. A block of one thread takes a row of inputs and fills a row of results.

typedef unsigned long long u64;
#define KERNEL(name) extern "C" __global__ void name(const u64* in, u64* out)

#define OP_add(type, a, b) "add.cc." type " %0, " a ", " b ";"
#define OP_sub(type, a, b) "sub.cc." type " %0, " a ", " b ";"
#define OP_mad(type, a, b) "mad.lo.cc." type " %0, " a ", 3, " b ";"
#define OP_addc(type, a, b) "addc.cc." type " %1, " a ", " b ";"
#define OP_subc(type, a, b) "subc.cc." type " %1, " a ", " b ";"
#define OP_madc(type, a, b) "madc.lo.cc." type " %1, " a ", 3, " b ";"
#define MIX(first, second, type, r)                                                       \
  asm volatile(first(type, "%3", "%4") second(type, "%5", "%6") "addc." type " %2, 0, 0;" \
               : "=" r(x), "=" r(y), "=" r(flag)                                          \
               : r(a), r(b), r(c), r(d));                                                 \
  *out++ = x, *out++ = y, *out++ = flag;
#define MIXES(first, type, r) \
  MIX(first, OP_addc, type, r) MIX(first, OP_subc, type, r) MIX(first, OP_madc, type, r)
#define CARRIES(word, type, r)                                 \
  in += 4 * blockIdx.x, out += 27 * blockIdx.x;                \
  word a = in[0], b = in[1], c = in[2], d = in[3], x, y, flag; \
  MIXES(OP_add, type, r) MIXES(OP_sub, type, r) MIXES(OP_mad, type, r)

KERNEL(carries32){CARRIES(unsigned, "u32", "r")} KERNEL(carries64){CARRIES(u64, "u64", "l")}

KERNEL(flag_after_subtracting) {
  unsigned a = in[2 * blockIdx.x], b = in[2 * blockIdx.x + 1], flag;
  asm("sub.cc.u32 %0, %1, %2; addc.u32 %0, 0, 0;" : "=r"(flag) : "r"(a), "r"(b));
  out[blockIdx.x] = flag;
}

KERNEL(vectors) {
  unsigned x = in[0], y = in[1], z = in[2], w = in[3];
  asm("{ .reg .v4 .u32 v, copy;"
      "  mov.v4.u32 v, {%0, %1, %2, %3};"
      "  mov.u32 %0, v.x; mov.u32 %3, v.a; add.u32 %3, %3, %0; mov.u32 v.w, %3;"
      "  mov.v4.u32 copy, v;"
      "  mov.v4.u32 {%0, %1, %2, %3}, copy;"
      "  mov.v4.u32 {%0, %1, %2, %3}, {%1, %0, %3, %2}; }"
      : "+r"(x), "+r"(y), "+r"(z), "+r"(w));
  out[0] = x, out[1] = y, out[2] = z, out[3] = w;
}

KERNEL(offset_operands) {
  asm volatile("st.u64 [%0], %1 + 1; st.u64 [%0+8], %1 + -2;" ::"l"(out), "l"(in[0]) : "memory");
}

KERNEL(count_launches) {
  asm volatile(
      "{ .global .u64 count = 7; .const .u64 step = 1; .reg .u64 one;"
      "  ld.const.u64 one, [step]; ld.global.u64 %0, [count];"
      "  add.u64 %0, %0, one; st.global.u64 [count], %0; }"
      : "=l"(out[0]));
}

#define SHIFT(text)                                 \
  asm(text ";" : "=r"(x) : "r"(a), "r"(n), "r"(c)); \
  *out++ = x;

KERNEL(video_shifts) {
  in += 3 * blockIdx.x, out += 5 * blockIdx.x;
  unsigned a = in[0], n = in[1], c = in[2], x;
  SHIFT("vshr.u32.u32.u32.clamp.add %0, %1, %2, %3")
  SHIFT("vshr.s32.s32.u32.wrap %0, %1, %2")
  SHIFT("vshr.u32.s32.u32.sat.clamp %0, %1, %2")
  SHIFT("vshr.u32.u32.u32.wrap.min %0, %1, %2, %3")
  SHIFT("vshl.u32.u32.u32.clamp.add %0, %1, %2, %3")
}
