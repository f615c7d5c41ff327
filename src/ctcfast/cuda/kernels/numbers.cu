// The stored types, and the type that the kernels compute in. CTCFAST_STORED is the logits' type.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

using Index = long long;
using Stored = CTCFAST_STORED;

struct Pair;

template <class T>
struct Precision {
  using Real = float;
  using Precise = Pair;
  using Fixed = unsigned;
};
template <>
struct Precision<double> {
  using Real = double;
  using Precise = double;
  using Fixed = unsigned long long;
};
using Real = Precision<Stored>::Real;
using Precise = Precision<Stored>::Precise;  // for the lattice of a long item
// Posteriors are added as integers, so that the order in which threads add them can't change a bit.
using Fixed = Precision<Stored>::Fixed;

// A kernel's launch bounds set the registers that a thread may have. Double needs more of them,
// and so does the code for sm_100 and later.
#if __CUDA_ARCH__ < 1000
constexpr bool kIsLean = sizeof(Real) == 4;
#else
constexpr bool kIsLean = false;
#endif

// This lets a kernel take the address of its argument without a copy for each thread. Cards before Volta lack it.
#if __CUDA_ARCH__ >= 700
#define CTCFAST_IN_PLACE __grid_constant__
#else
#define CTCFAST_IN_PLACE
#endif

__device__ inline Real infinity() { return __int_as_float(0x7f800000); }
__device__ inline Real not_a_number() { return __int_as_float(0x7fc00000); }

__device__ inline Fixed bits_of(Real x) { return sizeof(Real) == 4 ? __float_as_int(x) : __double_as_longlong(x); }

// A product that the compiler may not fuse with a later sum.
__device__ inline float rounded_product(float a, float b) { return __fmul_rn(a, b); }
__device__ inline double rounded_product(double a, double b) { return __dmul_rn(a, b); }

// Within two roundings, and in float without a branch, for a divisor that is far from 0 and infinity.
__device__ inline float rough_quotient(float a, float b) { return __fdividef(a, b); }
__device__ inline double rough_quotient(double a, double b) { return a / b; }

// For a search of the highest score, where fmax would pass over a NaN.
__device__ inline Real nan_as_infinity(Real x) { return fmin(x, infinity()); }

__device__ inline Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

// A number for each item, or for each position of each item, of any real type. Strides are in bytes.
struct Numbers {
  enum Type : int { kInt64, kInt32, kInt16, kInt8, kUint32, kUint16, kUint8, kDouble, kFloat, kHalf, kBfloat16 };

  const char* data;
  Index item_stride, position_stride;
  Type type;

  __device__ Index integer(Index item, Index position = 0) const {
    const char* at = data + item * item_stride + position * position_stride;
    if (type == kInt64) return read<Index>(at);
    if (type == kInt32) return read<int>(at);
    if (type == kUint32) return read<unsigned>(at);
    if (type == kInt16 || type == kUint16) return type == kInt16 ? read<short>(at) : read<unsigned short>(at);
    return type == kInt8 ? read<signed char>(at) : read<unsigned char>(at);
  }

  __device__ double real(Index item) const {
    const char* at = data + item * item_stride;
    if (type == kDouble) return read<double>(at);
    if (type == kFloat) return read<float>(at);
    if (type == kHalf) return float(read<__half>(at));
    return type == kBfloat16 ? float(read<__nv_bfloat16>(at)) : double(integer(item));
  }

  template <class T>
  static __device__ T read(const char* at) {
    return *reinterpret_cast<const T*>(at);
  }
};
