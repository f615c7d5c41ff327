// What the kernels use of CUDA, for a host compiler. runtime.cpp runs each CUDA thread as a fiber.
#pragma once

#include <math.h>

#include <algorithm>
#include <cstdint>
#include <cstring>

#define __device__
#define __global__
#define __grid_constant__
#define __launch_bounds__(...)
// Fibers share their host thread's storage, and nothing else here is thread-local, so the runtime can find it all.
#define __shared__ static thread_local

struct Dimension {
  unsigned x;
};
extern Dimension threadIdx, blockIdx, blockDim, gridDim;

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
inline void __syncwarp(int line = __builtin_LINE()) { exchange_in_warp(~0u, 0, 0, line); }
inline void __threadfence() {}

template <class T>
T atomicAdd(T* at, T x) {
  static_assert(std::is_integral_v<T>, "a float atomic would make the result depend on the order of threads");
  return (*at += x) - x;
}

inline float __int_as_float(int x) { return reinterpreted<float>(x); }
inline int __float_as_int(float x) { return reinterpreted<int>(x); }
inline int __double2hiint(double x) { return reinterpreted<std::int64_t>(x) >> 32; }
inline double __hiloint2double(int high, int low) {
  return reinterpreted<double>(std::uint64_t(high) << 32 | unsigned(low));
}

using std::max;
using std::min;
