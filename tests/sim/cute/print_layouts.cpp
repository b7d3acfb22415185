// Prints layouts.txt from CuTe's headers: for each instruction, maps from (lane, value) to element.
#include <cute/tensor.hpp>

template <class... Layouts>
void show(const char* name, Layouts... layouts) {
  printf("%s", name);
  ((printf(" "), cute::print(layouts)), ...);
  printf("\n");
}

#define MMA(name) \
  show(#name, MMA_Traits<name>::ALayout{}, MMA_Traits<name>::BLayout{}, MMA_Traits<name>::CLayout{})
#define COPY(name) show(#name, Copy_Traits<name>::SrcLayout{}, Copy_Traits<name>::DstLayout{})

int main() {
  using namespace cute;
  MMA(SM80_16x8x16_F32BF16BF16F32_TN);
  MMA(SM80_16x8x16_F32F16F16F32_TN);
  MMA(SM80_16x8x16_F16F16F16F16_TN);
  MMA(SM80_16x8x8_F32F16F16F32_TN);
  MMA(SM80_16x8x8_F32BF16BF16F32_TN);
  MMA(SM80_16x8x8_F32TF32TF32F32_TN);
  MMA(SM80_16x8x4_F32TF32TF32F32_TN);
  MMA(SM80_8x8x16_S32S8S8S32_TN);
  MMA(SM80_16x8x16_S32S8S8S32_TN);
  MMA(SM80_16x8x32_S32U8S8S32_TN);
  MMA(SM80_16x8x64_S32S4S4S32_TN);
  MMA(SM89_16x8x32_F32E4M3E5M2F32_TN);
  COPY(SM75_U32x1_LDSM_N);
  COPY(SM75_U32x2_LDSM_N);
  COPY(SM75_U32x4_LDSM_N);
  COPY(SM75_U16x2_LDSM_T);
  COPY(SM75_U16x4_LDSM_T);
  COPY(SM75_U16x8_LDSM_T);
  COPY(SM90_U32x4_STSM_N);
  COPY(SM90_U16x4_STSM_T);
}
