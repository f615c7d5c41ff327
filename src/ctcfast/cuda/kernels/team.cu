// The threads that work on one row or item together: a warp or a block.

constexpr int kWarp = 32;
constexpr int kThreads = 256;  // in a block of any kernel but `scan`
// Blocks that have to fit a multiprocessor together. Left to itself, the compiler spills registers to fit more.
constexpr int kBlocks = sizeof(Real) == 4 ? 4 : 2;
constexpr unsigned kAllLanes = 0xffffffff;

template <int kSize_>
struct Team {
  static constexpr int kSize = kSize_;

  static __device__ int rank() { return threadIdx.x % kSize; }
  static __device__ int index_in_block() { return threadIdx.x / kSize; }
  static __device__ Index index() { return Index(blockIdx.x) * (kThreads / kSize) + index_in_block(); }

  static __device__ void sync() {
    if constexpr (kSize == kWarp) __syncwarp();
    else __syncthreads();
  }

  // Combines the members' values in a fixed order, and gives each the result.
  template <class T, class Combine>
  static __device__ T fold(T x, Combine combine) {
#pragma unroll
    for (int distance = kWarp / 2; distance; distance /= 2) x = combine(x, __shfl_xor_sync(kAllLanes, x, distance));
    if constexpr (kSize > kWarp) {
      __shared__ T by_warp[kSize / kWarp];
      if (threadIdx.x % kWarp == 0) by_warp[threadIdx.x / kWarp] = x;
      __syncthreads();
      x = by_warp[0];
#pragma unroll
      for (int warp = 1; warp < kSize / kWarp; ++warp) x = combine(x, by_warp[warp]);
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

using Warp = Team<kWarp>;
using Block = Team<kThreads>;
