// Single matrix instructions on registers that the tests fill: four words a lane for each operand.

#define A1 "{%4}, {%8}"
#define A2 "{%4, %5}, {%8}"
#define A4 "{%4, %5, %6, %7}, {%8, %9}"
#define C1 "{%0}"
#define C2 "{%0, %1}"
#define C4 "{%0, %1, %2, %3}"

#define MMA(name, shape, types, operands, sums)                                           \
  extern "C" __global__ void name(const uint4* all_a, const uint4* all_b, uint4* all_c) { \
    uint4 a = all_a[threadIdx.x], b = all_b[threadIdx.x], c = all_c[threadIdx.x];         \
    asm("mma.sync.aligned." shape ".row.col." types " " sums ", " operands ", " sums ";"  \
        : "+r"(c.x), "+r"(c.y), "+r"(c.z), "+r"(c.w)                                      \
        : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));                    \
    all_c[threadIdx.x] = c;                                                               \
  }

MMA(SM80_16x8x16_F32BF16BF16F32_TN, "m16n8k16", "f32.bf16.bf16.f32", A4, C4)
MMA(SM80_16x8x16_F32F16F16F32_TN, "m16n8k16", "f32.f16.f16.f32", A4, C4)
MMA(SM80_16x8x16_F16F16F16F16_TN, "m16n8k16", "f16.f16.f16.f16", A4, C2)
MMA(SM80_16x8x8_F32F16F16F32_TN, "m16n8k8", "f32.f16.f16.f32", A2, C4)
MMA(SM80_16x8x8_F32BF16BF16F32_TN, "m16n8k8", "f32.bf16.bf16.f32", A2, C4)
MMA(SM80_16x8x8_F32TF32TF32F32_TN, "m16n8k8", "f32.tf32.tf32.f32", A4, C4)
MMA(SM80_16x8x4_F32TF32TF32F32_TN, "m16n8k4", "f32.tf32.tf32.f32", A2, C4)
MMA(SM80_8x8x16_S32S8S8S32_TN, "m8n8k16", "s32.s8.s8.s32", A1, C2)
MMA(SM80_16x8x16_S32S8S8S32_TN, "m16n8k16", "s32.s8.s8.s32", A2, C4)
MMA(SM80_16x8x32_S32U8S8S32_TN, "m16n8k32", "s32.u8.s8.s32", A4, C4)
MMA(SM80_16x8x64_S32S4S4S32_TN, "m16n8k64", "s32.s4.s4.s32", A4, C4)
MMA(SM89_16x8x32_F32E4M3E5M2F32_TN, "m16n8k32", "f32.e4m3.e5m2.f32", A4, C4)

// Each lane owns a 16-byte row of shared memory, out of lane order, and names it to the
// instruction.
#define TRANSFER(name, instruction, result)                        \
  extern "C" __global__ void name(const uint4* in, uint4* out) {   \
    __shared__ uint4 rows[32];                                     \
    uint4 r = in[threadIdx.x], *own = &rows[threadIdx.x * 5 % 32]; \
    *own = r;                                                      \
    __syncwarp();                                                  \
    asm volatile(instruction ";"                                   \
                 : "+r"(r.x), "+r"(r.y), "+r"(r.z), "+r"(r.w)      \
                 : "r"((unsigned)__cvta_generic_to_shared(own))    \
                 : "memory");                                      \
    __syncwarp();                                                  \
    out[threadIdx.x] = result;                                     \
  }
#define LOAD(name, form, registers) \
  TRANSFER(name, "ldmatrix.sync.aligned.m8n8." form ".shared.b16 " registers ", [%4]", r)
#define STORE(name, form, registers) \
  TRANSFER(name, "stmatrix.sync.aligned.m8n8." form ".shared.b16 [%4], " registers, *own)

LOAD(SM75_U32x1_LDSM_N, "x1", C1)
LOAD(SM75_U32x2_LDSM_N, "x2", C2)
LOAD(SM75_U32x4_LDSM_N, "x4", C4)
LOAD(SM75_U16x2_LDSM_T, "x1.trans", C1)
LOAD(SM75_U16x4_LDSM_T, "x2.trans", C2)
LOAD(SM75_U16x8_LDSM_T, "x4.trans", C4)
STORE(SM90_U32x4_STSM_N, "x4", C4)
STORE(SM90_U16x4_STSM_T, "x2.trans", C2)
TRANSFER(transpose, "movmatrix.sync.aligned.m8n8.trans.b16 %0, %0", r)
