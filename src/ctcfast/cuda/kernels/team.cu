// The threads that work on one row or item together: a warp or a block.

constexpr unsigned kAllLanes = 0xffffffff;

template <class T>
__device__ T shuffled(T x, int lane) {
  return __shfl_sync(kAllLanes, x, lane);
}

template <bool kIsBlock>
struct Team {
  static __device__ int size() { return kIsBlock ? blockDim.x : kWarp; }
  static __device__ int rank() { return kIsBlock ? threadIdx.x : threadIdx.x % kWarp; }
  static __device__ int index_in_block() { return kIsBlock ? 0 : threadIdx.x / kWarp; }
  static __device__ Index index() { return Index(blockIdx.x) * (kIsBlock ? 1 : kThreads / kWarp) + index_in_block(); }

  static __device__ void sync() {
    if constexpr (kIsBlock) __syncthreads();
    else __syncwarp();
  }

  // Combines the members' values in a fixed order, and gives each the result.
  template <class T, class Combine>
  static __device__ T fold(T x, Combine combine) {
#pragma unroll
    for (int distance = kWarp / 2; distance; distance /= 2) x = combine(x, __shfl_xor_sync(kAllLanes, x, distance));
    if constexpr (kIsBlock) {
      __shared__ T by_warp[2 * kThreads / kWarp];
      if (threadIdx.x % kWarp == 0) by_warp[threadIdx.x / kWarp] = x;
      __syncthreads();
      x = by_warp[0];
#pragma unroll 4
      for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) x = combine(x, by_warp[warp]);
      __syncthreads();  // before the next fold overwrites them
    }
    return x;
  }

  template <class T>
  static __device__ T sum(T x) {
    return fold(x, [](T a, T b) { return a + b; });
  }
  static __device__ Real highest(Real x) {
    return fold(x, [](Real a, Real b) { return fmax(a, b); });
  }
};

using Warp = Team<false>;
using Block = Team<true>;
