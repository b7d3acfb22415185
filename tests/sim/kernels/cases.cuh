// A kernel that evaluates many expressions of three inputs. The tests find each CASE by its name.
#pragma once

typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef long long s64;

template <class T>
__device__ u64 bits_of(T value) {
  u64 bits = 0;
  memcpy(&bits, &value, sizeof value);
  return bits;
}

template <class T>
__device__ T as(u64 bits) {
  T value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

#define CASES(name) extern "C" __global__ void name(const u64* inputs, u64* out)
#define INPUTS(Type, a, b, c)                                               \
  const u64* own##a = inputs + 3 * (blockIdx.x * blockDim.x + threadIdx.x); \
  Type a = as<Type>(own##a[0]), b = as<Type>(own##a[1]), c = as<Type>(own##a[2])
#define CASE(name, ...)                                              \
  out[blockIdx.x * blockDim.x + threadIdx.x] = bits_of(__VA_ARGS__); \
  out += gridDim.x * blockDim.x

// One instruction on 32-bit registers, for those that C++ does not reliably yield.
#define PTX(text)                                          \
  [](u32 x, u32 y, u32 z) {                                \
    u32 result;                                            \
    asm(text ";" : "=r"(result) : "r"(x), "r"(y), "r"(z)); \
    return result;                                         \
  }(a, b, c)
