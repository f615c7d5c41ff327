// The lattice's number type: positive numbers with a float's precision or more, and nearly no limit to their range.

// Exponents saturate here, which stands for probability 0. The sum of two still fits an int.
constexpr int kImpossible = -(1 << 29);

// x * 2^n, or 0 where 2^n is too small to hold.
__device__ inline float times_two_to(float x, int n) {
  return x * __int_as_float(max(n, -127) * (1 << 23) + (127 << 23));  // this order takes two instructions
}
__device__ inline double times_two_to(double x, int n) { return x * __hiloint2double(max(n + 1023, 0) << 20, 0); }
__device__ inline Pair times_two_to(Pair x, int n) { return {times_two_to(x.high, n), times_two_to(x.low, n)}; }

// mantissa * 2^exponent
template <class T>
struct alignas(2 * sizeof(T)) Scaled {
  T mantissa;
  int exponent;

  static __device__ Scaled zero() { return {1, kImpossible}; }
  static __device__ Scaled one() { return {1, 0}; }

  // The plain value, divided by 2^reference.
  __device__ T over(int reference) const { return times_two_to(mantissa, exponent - reference); }

  template <class Other>
  __device__ Scaled<Other> as() const {
    return {Other(mantissa), exponent};
  }
};

template <class T>
__device__ Scaled<T> operator*(Scaled<T> a, Scaled<T> b) {
  return {a.mantissa * b.mantissa, max(a.exponent + b.exponent, kImpossible)};
}

template <class T>
__device__ Scaled<T> operator+(Scaled<T> a, Scaled<T> b) {
  const int exponent = max(a.exponent, b.exponent);
  return {a.over(exponent) + b.over(exponent), exponent};
}

// The same number with its mantissa in [1, 2). A frame moves a mantissa by a factor of 0.7 to 4.3.
template <class T>
__device__ Scaled<T> normalised(Scaled<T> x) {
  const T m = x.mantissa;
  const int excess = sizeof(T) == 4 ? (__float_as_int(m) >> 23) - 127 : (__double2hiint(m) >> 20) - 1023;
  return {times_two_to(m, -excess), x.exponent + excess};
}

__device__ inline Scaled<Pair> normalised(Scaled<Pair> x) {
  const Pair m = tidied(x.mantissa);
  const int exponent = normalised(Scaled<float>{m.high, x.exponent}).exponent;
  return {times_two_to(m, x.exponent - exponent), exponent};
}

template <class T>
__device__ Scaled<T> select(bool condition, Scaled<T> a, Scaled<T> b) {
  const T mantissa = a.mantissa, other = b.mantissa;
  return {condition ? mantissa : other, condition ? a.exponent : b.exponent};
}

template <class T>
__device__ Scaled<T> shuffled(Scaled<T> x, int lane) {
  return {shuffled(x.mantissa, lane), shuffled(x.exponent, lane)};
}

// Position i of the lattice holds label i and the blank before it; position L holds the last blank.
template <class Number>
struct alignas(sizeof(Number) < 8 ? 8 : 16) Cells {
  Number blank, label;
};

using Checkpoint = Cells<Scaled<Real>>;
