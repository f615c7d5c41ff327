// The lattice's faster number type: a float with no exponent beside it. Whoever uses it has to mind its range.
#pragma once

#include "scaled.hpp"

namespace ctcfast::CTCFAST_BUILD {

struct Plain {
  Vec value;

  static Plain zero() { return {Vec{}}; }

  template <class Move, class... Operands>
  static CTCFAST_INLINE Plain rearranged(Move move, const Operands&... operands) {
    return {move(operands.value...)};
  }
};

// These round as `Scaled` does.
CTCFAST_INLINE Plain operator*(Plain a, Plain b) { return {a.value * b.value}; }
CTCFAST_INLINE Plain operator+(Plain a, Plain b) {
  return {kUnbiased ? unbiased_plus(a.value, b.value) : a.value + b.value};
}
CTCFAST_INLINE Plain plus_entry(Plain staying, Plain entering) {
  if constexpr (kEntryWeight == 1) return staying + entering;
  return {multiply_add(entering.value, broadcast(kEntryWeight), staying.value)};
}
CTCFAST_INLINE Plain normalised(Plain x) { return x; }

// A number from a cell with another unit, and the power of two that converts it.
struct Converted {
  Vec value, factor;
};

CTCFAST_INLINE Plain operator+(Plain a, Converted b) {
  if constexpr (kUnbiased) return a + Plain{b.value * b.factor};
  return {multiply_add(b.value, b.factor, a.value)};
}

// x * 2^unit
CTCFAST_INLINE Scaled with_exponent(Plain x, Vec unit) {
  const Mask is_zero = x.value < std::numeric_limits<Real>::min();
  return normalised({select(is_zero, broadcast(1), x.value), select(is_zero, broadcast(kImpossible), unit)});
}

}  // namespace ctcfast::CTCFAST_BUILD
