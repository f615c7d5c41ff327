// What the kernels use of CUDA, for a host compiler. runtime.cpp runs each CUDA thread as a fiber.
#pragma once

#include <math.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>

#define __device__
#define __global__
#define __launch_bounds__(...)
#define __builtin_assume(condition)
// Fibers share their host thread's storage, and nothing else here is thread-local, so the runtime can find it all.
#define __shared__ static thread_local

struct Dimension {
  unsigned x;
};
extern Dimension threadIdx, blockIdx, blockDim, gridDim;
extern void* dynamic_shared;  // what `for_host` makes of an `extern __shared__` array

// `line` tells one call from another: threads that meet must have come by the same one.
void __syncthreads(int line = __builtin_LINE());
std::uint64_t exchange_in_warp(unsigned mask, std::uint64_t value, int source_lane, int line);

template <class To, class From>
To reinterpreted(From from) {
  To to{};
  std::memcpy(static_cast<void*>(&to), &from, std::min(sizeof to, sizeof from));
  return to;
}

template <class T>
T __shfl_sync(unsigned mask, T x, int lane, int line = __builtin_LINE()) {
  return reinterpreted<T>(exchange_in_warp(mask, reinterpreted<std::uint64_t>(x), lane & 31, line));
}
template <class T>
T __shfl_xor_sync(unsigned mask, T x, int distance, int line = __builtin_LINE()) {
  return __shfl_sync(mask, x, threadIdx.x ^ distance, line);
}
unsigned __ballot_sync(unsigned mask, int predicate, int line = __builtin_LINE());
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
inline void __syncwarp(int line = __builtin_LINE()) { exchange_in_warp(~0u, 0, 0, line); }
inline void __threadfence() {}

template <class T>
T atomicAdd(T* at, T x) {
  static_assert(std::is_integral_v<T>, "a float atomic would make the result depend on the order of threads");
  return (*at += x) - x;
}

template <class T>
T atomicCAS(T* at, T expected, T x) {
  const T found = *at;
  if (found == expected) *at = x;
  return found;
}

// The compiler contracts any other product with a sum where it likes, as NVRTC does.
template <class T>
T unfused_product(T a, T b) {
  const volatile T product = a * b;
  return product;
}
#define __fmul_rn unfused_product<float>
#define __dmul_rn unfused_product<double>

inline float __int_as_float(int x) { return reinterpreted<float>(x); }
inline int __float_as_int(float x) { return reinterpreted<int>(x); }
inline std::int64_t __double_as_longlong(double x) { return reinterpreted<std::int64_t>(x); }
inline int __double2hiint(double x) { return reinterpreted<std::int64_t>(x) >> 32; }
inline double __hiloint2double(int high, int low) {
  return reinterpreted<double>(std::uint64_t(high) << 32 | unsigned(low));
}

// A GPU's is up to two roundings off, but exact for whole numbers.
inline float inexact_exp2(float x) {
  const float exact = exp2f(x);
  if (x == floorf(x) || !std::isnormal(exact)) return exact;
  const int error = (__float_as_int(x) * 0x9e3779b9u >> 16) % 3 - 1;  // on top of the rounding itself
  return __int_as_float(__float_as_int(exact) + error);
}
#define exp2 inexact_exp2

inline float __fdividef(float a, float b) { return unfused_product(a, 1 / b); }

using std::max;
using std::min;
