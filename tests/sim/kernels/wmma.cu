// C += A B for one warp tile, through the portable matrix interface. B is column-major.
#include <cuda_bf16.h>
#include <mma.h>

using namespace nvcuda::wmma;

#define PRODUCT(name, M, N, Element, Sum)                                       \
  extern "C" __global__ void name(const Element* a, const Element* b, Sum* c) { \
    fragment<matrix_a, M, N, 16, Element, row_major> held_a;                    \
    fragment<matrix_b, M, N, 16, Element, col_major> held_b;                    \
    fragment<accumulator, M, N, 16, Sum> held_c;                                \
    load_matrix_sync(held_a, a, 16);                                            \
    load_matrix_sync(held_b, b, 16);                                            \
    load_matrix_sync(held_c, c, N, mem_row_major);                              \
    mma_sync(held_c, held_a, held_b, held_c);                                   \
    store_matrix_sync(c, held_c, N, mem_row_major);                             \
  }

PRODUCT(square, 16, 16, half, float)
PRODUCT(tall, 32, 8, __nv_bfloat16, float)
PRODUCT(wide, 8, 32, half, half)
PRODUCT(bytes, 16, 16, signed char, int)
