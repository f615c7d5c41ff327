// The lattice's number type: positive numbers with a float's precision and no limit to their range.
#pragma once

#include "vector.hpp"

namespace ctcfast::CTCFAST_BUILD {

constexpr int kMantissaBits = std::numeric_limits<Real>::digits - 1;
constexpr int kExponentBias = std::numeric_limits<Real>::max_exponent - 1;
// Adding this rounds a small number to an integer, and leaves that integer in the sum's low bits.
constexpr Real kRounder = Real(3LL << (kMantissaBits - 1));
// The exponent that stands for probability 0. A sum of one for each frame is still finite.
constexpr Real kImpossible = Real(-1e20);
constexpr double kLog2E = 1.4426950408889634;

// Exponents are exact while they are below 2^kMantissaBits. If the total's is above this limit and the item has
// fewer frames than it, every cell that matters is in that range: a frame adds at most 1.6 to an exponent.
// The bits that a delay penalty can add count as frames.
constexpr double kExactExponent = 1LL << (kMantissaBits - 3);

// x * 2^n for whole n; 0 where that is too small to hold.
CTCFAST_INLINE Vec ldexp(Vec x, Vec n) {
#ifdef __AVX512F__
  return CTCFAST_X86(scalef)(x, n);
#else
  return x * Vec(Bits(max(n, broadcast(-kExponentBias)) + (kRounder + kExponentBias)) << kMantissaBits);
#endif
}

// a + b and a - b, with the same bits. Zen 4 runs vscalef on its adders at half rate, so beside `ldexp` these
// are faster as multiply-adds. The empty asm keeps the compiler from undoing that.
#ifdef __AVX512F__
CTCFAST_INLINE Vec opaque_one() {
  Vec one = broadcast(1);
  asm("" : "+v"(one));
  return one;
}
CTCFAST_INLINE Vec plus(Vec a, Vec b) { return CTCFAST_X86(fmadd)(b, opaque_one(), a); }
CTCFAST_INLINE Vec minus(Vec a, Vec b) { return CTCFAST_X86(fnmadd)(b, opaque_one(), a); }
#else
CTCFAST_INLINE Vec plus(Vec a, Vec b) { return a + b; }
CTCFAST_INLINE Vec minus(Vec a, Vec b) { return a - b; }
#endif

// x - shift - kDitherUnit * dither, with x <= shift. Double precision needs no dither, and takes none.
struct ShiftedLog {
  Vec x, shift, dither;
};

// The vectors that a number of any type consists of.
template <class Number>
CTCFAST_INLINE auto* parts_of(Number& number) {
  return reinterpret_cast<std::conditional_t<std::is_const_v<Number>, const Vec, Vec>*>(&number);
}

// mantissa * 2^exponent in each lane. The exponent is a whole number held in a Real, so it can never wrap round;
// it is exact as long as it is below 2^kMantissaBits.
struct Scaled {
  Vec mantissa, exponent;

  static Scaled zero() { return {broadcast(1), broadcast(kImpossible)}; }
  static Scaled one() { return {broadcast(1), Vec{}}; }
  static Scaled of(Vec x);

  // numbers[i] = exp(log_of(i)) for i < count, however small. NaN counts as -infinity.
  template <class LogOf>
  static void from_logs(Scaled* numbers, Index count, LogOf log_of);

  // The same move of lanes, made on each part of the operands.
  template <class Move, class... Operands>
  static CTCFAST_INLINE Scaled rearranged(Move move, const Operands&... operands) {
    return {move(operands.mantissa...), move(operands.exponent...)};
  }

  // The plain value, divided by 2^reference.
  CTCFAST_INLINE Vec over(Vec reference) const { return ldexp(mantissa, minus(exponent, reference)); }
};

CTCFAST_INLINE Scaled operator*(Scaled a, Scaled b) { return {a.mantissa * b.mantissa, a.exponent + b.exponent}; }

// A term that is too small to change a sum is always lost, unless the other term is an exact product that rounds along
// with it. The two factors here multiply to 1 + 2^-36, so this is a + b, and it rounds up as often as it should.
// The operands are in both orders, so that a NaN in either one comes through.
CTCFAST_INLINE Vec unbiased_plus(Vec a, Vec b) {
  constexpr Real kUp = 1 + 0x1p-12, kDown = 1 - 0x1p-12 + 0x1p-24;
  return multiply_add(max(a, b), broadcast(kUp), min(b, a) * kUp) * kDown;
}

CTCFAST_INLINE Scaled operator+(Scaled a, Scaled b) {
  const Vec exponent = max(a.exponent, b.exponent);
  const Vec x = a.over(exponent), y = b.over(exponent);
  return {kUnbiased ? unbiased_plus(x, y) : plus(x, y), exponent};
}

// Every path enters each label once, so a weight on entering changes no odds. It makes that addition an unbiased one
// for the path that enters, at no cost.
constexpr Real kEntryWeight = kSingle && kFused && !kUnbiased ? 1 + 0x1p-12 : 1;

// staying + kEntryWeight * entering
CTCFAST_INLINE Scaled plus_entry(Scaled staying, Scaled entering) {
  if constexpr (kEntryWeight == 1) return staying + entering;
  const Vec exponent = max(staying.exponent, entering.exponent);
  return {multiply_add(entering.over(exponent), broadcast(kEntryWeight), staying.over(exponent)), exponent};
}

// staying + weight * entering
CTCFAST_INLINE Scaled plus_weighted(Scaled staying, Scaled entering, Scaled weight) {
  if constexpr (kUnbiased) return staying + entering * weight;
  entering.exponent += weight.exponent;
  const Vec exponent = max(staying.exponent, entering.exponent);
  return {multiply_add(entering.over(exponent), weight.mantissa, staying.over(exponent)), exponent};
}

// The same number with its mantissa in [1, 2). A frame moves a mantissa by a factor of 0.4 to 7, so once a block
// is enough: the product of two of them stays below 2^93.
CTCFAST_INLINE Scaled normalised(Scaled x) {
  constexpr auto kFraction = (std::decay_t<decltype(Bits{}[0])>(1) << kMantissaBits) - 1;
  const Bits bits = Bits(x.mantissa);
  const Vec excess = Vec(bits >> kMantissaBits | Bits(broadcast(kRounder))) - (kRounder + kExponentBias);
  return {Vec((bits & kFraction) | Bits(broadcast(1))), x.exponent + excess};
}

inline Scaled Scaled::of(Vec x) { return normalised({x, Vec{}}); }

// The whole n that leaves |x - n log(2)| <= log(2) / 2.
CTCFAST_INLINE Vec nearest_exponent(Vec x) {
  return multiply_add(x, broadcast(kLog2E), broadcast(kRounder)) - kRounder;
}

// exp(r) for |r| <= log(2) / 2: a Chebyshev fit, within 1.2e-8 in float and 2e-17 in double, and exactly 1 at 0.
CTCFAST_INLINE Vec exp_of_remainder(Vec r) {
  constexpr double kFloatTerms[] = {
      1.3926203361634337e-3, 8.363194882419041e-3, 4.16665544984137e-2, 0.166665768946066, 0.5, 1, 1};
  constexpr double kDoubleTerms[] = {
      2.51004110820149e-8,  2.7620121717381933e-7, 2.7557268406190795e-6, 2.4801521225986432e-5,
      1.9841269863088255e-4, 1.3888888917258759e-3, 8.333333333330055e-3,  4.166666666662404e-2,
      0.16666666666666669,  0.5000000000000001,    1,                     1};
  const auto term = [&](int i) { return broadcast(kSingle ? kFloatTerms[i] : kDoubleTerms[i]); };
  Vec sum = term(0);
  unroll<kSingle ? 6 : 11>([&](auto i) CTCFAST_INLINE_LAMBDA { sum = multiply_add(sum, r, term(i + 1)); });
  return sum;
}

// exp(x) for x <= 0, within a rounding of 1: enough for the terms of a softmax. NaN stays NaN.
CTCFAST_INLINE Vec exp(Vec x) {
#if defined(__AVX512F__) && CTCFAST_BITS == 32
  // One instruction gives the fraction of a power, and `ldexp` here rounds it down by itself. The fit of 2^fraction
  // is within 1.4e-8.
  constexpr float kTerms[] = {2.1612916e-4, 1.2467846e-3, 9.675452e-3, 5.5485282e-2, 0.24022931, 0.69314706, 1};
  const Vec power = x * Real(kLog2E), fraction = _mm512_reduce_ps(power, _MM_FROUND_TO_NEG_INF);
  Vec sum = broadcast(kTerms[0]);
  unroll<6>([&](auto i) CTCFAST_INLINE_LAMBDA { sum = multiply_add(sum, fraction, broadcast(kTerms[i + 1])); });
  return ldexp(sum, power);
#else
  // The rounded power has an exponent's bits at its low end, and they are 0 at the lowest x.
  x = max(broadcast(-kExponentBias / kLog2E), x);
  const Vec biased = multiply_add(x, broadcast(kLog2E), broadcast(kRounder + kExponentBias));
  const Vec n = biased - (kRounder + kExponentBias);
  return exp_of_remainder(multiply_add(n, broadcast(-0.6931471805599453), x)) * Vec(Bits(biased) << kMantissaBits);
#endif
}

// The natural logarithm, as 2 artanh((m - 1) / (m + 1)) of a mantissa m near 1. The series leaves out less than 1e-17.
CTCFAST_INLINE Vec log(Scaled x) {
  x = normalised(x);
  const Mask is_high = x.mantissa > Real(1.4142135623730951);
  const Vec mantissa = select(is_high, x.mantissa / 2, x.mantissa);
  const Vec exponent = select(is_high, x.exponent + 1, x.exponent);
  const Vec ratio = (mantissa - 1) / (mantissa + 1), square = ratio * ratio;
  Vec sum = broadcast(2. / 19);
  unroll<9>([&](int i) CTCFAST_INLINE_LAMBDA { sum = multiply_add(sum, square, broadcast(2. / (17 - 2 * i))); });
  return multiply_add(exponent, broadcast(0.6931471805599453), sum * ratio);
}

// Frames that repeat would repeat their rounding errors too, and those would add up. So all of a frame's emissions
// are divided by exp(kDitherUnit * dither), with a dither in [0, 1) that never repeats. It changes no posterior, but
// it scatters every mantissa over [1, 2). The unit is log(2) and a little, which stirs the remainder's low bits.
constexpr Real kDitherHigh = Real(0.6931471805599453), kDitherLow = 0x1p-12;
constexpr double kDitherUnit = double(kDitherHigh) + kDitherLow;

// For the frames from `first` on: the fractional parts of their multiples of the golden ratio.
CTCFAST_INLINE Vec dither_from(Index first) {
  const auto frames = __builtin_convertvector(lane_numbers(), Lanes<std::int32_t>) + std::int32_t(first);
  const auto fractions = Lanes<std::int32_t>(Lanes<std::uint32_t>(frames) * 0x9e3779b9 >> 8);
  return __builtin_convertvector(fractions, Vec) * Real(0x1p-24);
}

// x - shift - kDitherUnit * dither - n log(2), without the rounding errors of its large terms.
CTCFAST_INLINE Vec remainder_of(Vec x, Vec shift, Vec dither, Vec n) {
  if constexpr (kSingle && !kFused) {
    const Doubles gap = widened(x) - widened(shift) - widened(dither) * kDitherUnit;
    return __builtin_convertvector(gap - widened(n) * 0.6931471805599453, Vec);
  }
  // The high part of log(2) has few enough bits for its product with the exponent to be exact.
  constexpr double kLog2High = kSingle ? 0x1.63p-1 : 0x1.62e42feep-1;
  constexpr double kLog2Low = kSingle ? -2.1219444005469057e-4 : 1.9082149292705877e-10;
  const Vec high = multiply_add(n, broadcast(-kLog2High), x - shift);
  // That rounds by up to 4e-6 at a gap of 100. Knuth's two-sum recovers what the gap that it stands for has lost.
  const Vec gap = multiply_add(n, broadcast(kLog2High), high), part = gap - x;
  const Vec low = multiply_add(n, broadcast(-kLog2Low), (x - (gap - part)) - (shift + part));
  if constexpr (!kSingle) return high + low;
  return multiply_add(dither, broadcast(-kDitherHigh), high) + multiply_add(dither, broadcast(-kDitherLow), low);
}

// In one loop, the chain of operations would be too long for a processor to overlap several.
template <class LogOf>
CTCFAST_INLINE void Scaled::from_logs(Scaled* numbers, Index count, LogOf log_of) {
  for (Index i = 0; i < count; ++i) {
    const auto [x, shift, dither] = log_of(i);
    const Vec gap = kSingle ? multiply_add(dither, broadcast(-kDitherHigh), x - shift) : x - shift;
    const Vec n = nearest_exponent(max(gap, broadcast(kImpossible)));
    numbers[i] = {remainder_of(x, shift, dither, n), n};
  }
  // A large n is only nearly the nearest, so the remainder can pass log(2) / 2 a little. Once n is too large to be
  // exact the remainder means nothing, and only has to stay small.
  for (Index i = 0; i < count; ++i)
    numbers[i].mantissa = exp_of_remainder(min(max(numbers[i].mantissa, broadcast(-0.5)), broadcast(0.5)));
}

}  // namespace ctcfast::CTCFAST_BUILD
