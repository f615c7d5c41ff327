// The lattice's number type: positive numbers with a float's precision and nearly no limit to their range.

// Exponents saturate here, which stands for probability 0. The sum of two still fits an int.
constexpr int kImpossible = -(1 << 29);

// 2^n, or 0 where that is too small to hold.
template <class T>
__device__ T power_of_two(int n) {
  if constexpr (sizeof(T) == 4) return __int_as_float(max(n + 127, 0) << 23);
  else return __hiloint2double(max(n + 1023, 0) << 20, 0);
}

// exp(r) for |r| <= log(2) / 2. In float, a Chebyshev fit within 1.2e-8: expf is off by up to two roundings.
__device__ inline double exp_of_remainder(double r) { return exp(r); }
__device__ inline float exp_of_remainder(float r) {
  const float tail = fmaf(fmaf(fmaf(1.3926204e-3f, r, 8.3631949e-3f), r, 4.1666554e-2f), r, 0.16666577f);
  return fmaf(fmaf(fmaf(tail, r, 0.5f), r, 1.0f), r, 1.0f);
}

// Frames that repeat would repeat their rounding errors too, and those would add up. So all of a frame's emissions
// are divided by exp(kDitherUnit * dither), with a dither in [0, 1) that never repeats. It changes no posterior, but
// it scatters every mantissa over [1, 2).
__device__ inline Real dither(int frame, int frames) {
  constexpr int kMostPlainFrames = 128;
  const unsigned golden_fraction = unsigned(frame) * 0x9e3779b9u >> 8;
  return sizeof(Real) == 8 || frames <= kMostPlainFrames ? 0 : Real(golden_fraction) * Real(0x1p-24);
}
constexpr float kDitherHigh = 0.6931472f, kDitherLow = 0x1p-12f;  // the low part stirs the remainder's low bits
constexpr double kDitherUnit = double(kDitherHigh) + kDitherLow;

// mantissa * 2^exponent
template <class T>
struct alignas(2 * sizeof(T)) Scaled {
  T mantissa;
  int exponent;

  static __device__ Scaled zero() { return {1, kImpossible}; }
  static __device__ Scaled one() { return {1, 0}; }

  // exp(x - shift - kDitherUnit * dither) for x <= shift, however small. NaN counts as -infinity.
  static __device__ Scaled from_log(T x, T shift, T dither) {
    constexpr T kPerLog2 = T(1.4426950408889634), kLog2High = T(0.6931471805599453);
    constexpr T kLog2Low = T(0.6931471805599453 - kLog2High + 2.3190468138462996e-17);
    // The subtraction rounds by up to 4e-6 at a gap of 100: Knuth's two-sum recovers what it lost.
    const T gap = x - shift, part = gap - x, lost = (x - (gap - part)) - (shift + part);
    const T n = rint(fmax(gap * kPerLog2, T(kImpossible)));
    const T high = fma(dither, -T(kDitherHigh), fma(n, -kLog2High, gap));
    const T remainder = high + fma(dither, -T(kDitherLow), fma(n, -kLog2Low, lost));
    // A large n is off by up to 32, so the remainder is reduced once more. That of an impossible score means nothing.
    const T rough = fmin(fmax(remainder, T(-64)), T(64)), more = rint(rough * kPerLog2);
    return {exp_of_remainder(fma(more, -kLog2High, rough)), int(n) + int(more)};
  }

  // The plain value, divided by 2^reference.
  __device__ T over(int reference) const { return mantissa * power_of_two<T>(exponent - reference); }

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
  return {fma(a.mantissa, power_of_two<T>(a.exponent - exponent), b.over(exponent)), exponent};
}

// The same number with its mantissa in [1, 2). A frame moves a mantissa by a factor of 0.7 to 4.3.
template <class T>
__device__ Scaled<T> normalised(Scaled<T> x) {
  const T m = x.mantissa;
  const int excess = sizeof(T) == 4 ? (__float_as_int(m) >> 23) - 127 : (__double2hiint(m) >> 20) - 1023;
  return {m * power_of_two<T>(-excess), x.exponent + excess};
}

template <class T>
__device__ Scaled<T> select(bool condition, Scaled<T> a, Scaled<T> b) {
  return {condition ? a.mantissa : b.mantissa, condition ? a.exponent : b.exponent};
}

// Position i of the lattice holds label i and the blank before it; position L holds the last blank.
template <class T>
struct alignas(16) Cells {
  Scaled<T> blank, label;
};
