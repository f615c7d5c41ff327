// A number type for the lattice with a plain double for each position of a tile.
//
// In single precision that takes two registers. The first has the even positions and the second the odd ones, so that
// only one of them has to be shifted to give each position its neighbour.
#pragma once

#include "plain.hpp"

namespace ctcfast::CTCFAST_BUILD {

struct Wide {
  static constexpr int kParts = sizeof(Doubles) / sizeof(Vec), kPartLanes = kLanes / kParts;
  typedef double Part __attribute__((vector_size(kVectorBytes)));
  typedef std::uint64_t PartBits __attribute__((vector_size(kVectorBytes)));

  Part parts[kParts];

  // parts[i] = part(i)
  template <class MakePart>
  static CTCFAST_INLINE Wide from_parts(MakePart part) {
    Wide made;
    unroll<kParts>([&](auto i) CTCFAST_INLINE_LAMBDA { made.parts[i] = part(i); });
    return made;
  }

  // The position in a tile of a lane, counting through the parts, and the reverse.
  static constexpr int position_of(int lane) { return lane % kPartLanes * kParts + lane / kPartLanes; }
  static constexpr int lane_of(int position) { return position % kParts * kPartLanes + position / kParts; }

  static Wide zero() { return {}; }
  static CTCFAST_INLINE Wide all(double x) { return from_parts([=](int) { return x - Part{}; }); }

  // These two keep the order of the lanes.
  static CTCFAST_INLINE Wide of(Vec x);
  CTCFAST_INLINE Vec rounded() const;
};

#if CTCFAST_BITS == 64
Wide Wide::of(Vec x) { return {{x}}; }
Vec Wide::rounded() const { return parts[0]; }
#elif defined(__AVX512F__)
Wide Wide::of(Vec x) {
  return {{_mm512_cvtps_pd(_mm512_castps512_ps256(x)), _mm512_cvtps_pd(_mm512_extractf32x8_ps(x, 1))}};
}
Vec Wide::rounded() const {
  return _mm512_insertf32x8(_mm512_castps256_ps512(_mm512_cvtpd_ps(parts[0])), _mm512_cvtpd_ps(parts[1]), 1);
}
#elif defined(__AVX2__)
Wide Wide::of(Vec x) {
  return {{_mm256_cvtps_pd(_mm256_castps256_ps128(x)), _mm256_cvtps_pd(_mm256_extractf128_ps(x, 1))}};
}
Vec Wide::rounded() const { return _mm256_set_m128(_mm256_cvtpd_ps(parts[1]), _mm256_cvtpd_ps(parts[0])); }
#else
Wide Wide::of(Vec x) { return {{Part{x[0], x[1]}, Part{x[2], x[3]}}}; }
Vec Wide::rounded() const { return Vec{Real(parts[0][0]), Real(parts[0][1]), Real(parts[1][0]), Real(parts[1][1])}; }
#endif

CTCFAST_INLINE Wide operator+(Wide a, Wide b) {
  return Wide::from_parts([&](int i) CTCFAST_INLINE_LAMBDA { return a.parts[i] + b.parts[i]; });
}
CTCFAST_INLINE Wide operator*(Wide a, Wide b) {
  return Wide::from_parts([&](int i) CTCFAST_INLINE_LAMBDA { return a.parts[i] * b.parts[i]; });
}
CTCFAST_INLINE Wide normalised(Wide x) { return x; }

CTCFAST_INLINE Wide multiply_add(Wide a, Wide b, Wide c) {
  return Wide::from_parts([&](int i) CTCFAST_INLINE_LAMBDA {
#if defined(__AVX512F__)
    return _mm512_fmadd_pd(a.parts[i], b.parts[i], c.parts[i]);
#elif defined(__FMA__)
    return _mm256_fmadd_pd(a.parts[i], b.parts[i], c.parts[i]);
#else
    return a.parts[i] * b.parts[i] + c.parts[i];
#endif
  });
}

// Doubles have no need of the entry's weight, but their rows have to agree with those of the other types.
CTCFAST_INLINE Wide plus_entry(Wide staying, Wide entering) {
  return kEntryWeight == 1 ? staying + entering : multiply_add(entering, Wide::all(kEntryWeight), staying);
}

// As for the other types in lattice.hpp.
CTCFAST_INLINE Wide previous(const Wide& tile, const Wide& tile_below) {
  constexpr int kLast = Wide::kParts - 1;
  const auto shifted = Wide::Part(window<kLanes - Wide::kParts>(Vec(tile_below.parts[kLast]), Vec(tile.parts[kLast])));
  return Wide::from_parts([&](int i) CTCFAST_INLINE_LAMBDA { return i == 0 ? shifted : tile.parts[0]; });
}
CTCFAST_INLINE Wide next(const Wide& tile, const Wide& tile_above) {
  constexpr int kLast = Wide::kParts - 1;
  const auto shifted = Wide::Part(window<Wide::kParts>(Vec(tile.parts[0]), Vec(tile_above.parts[0])));
  return Wide::from_parts([&](int i) CTCFAST_INLINE_LAMBDA { return i == kLast ? shifted : tile.parts[kLast]; });
}

// From a vector that is in the order of the positions, and back.
CTCFAST_INLINE Wide by_lane(Vec x) {
  return Wide::of(shuffle(x, x, [](int lane) { return Wide::position_of(lane); }));
}
CTCFAST_INLINE Vec by_position(Wide x) {
  return shuffle(x.rounded(), x.rounded(), [](int position) { return Wide::lane_of(position); });
}

constexpr int kDoubleBias = 1023, kDoubleBits = 52;
constexpr double kDoubleRounder = 0x1.8p52;

// x / 2^unit, or 0 where that is too small to hold.
CTCFAST_INLINE Wide in_wide_unit(Scaled x, Real unit) {
  const Wide mantissa = by_lane(x.mantissa), shift = by_lane(max(x.exponent - unit, broadcast(-kDoubleBias)));
  return Wide::from_parts([&](int i) CTCFAST_INLINE_LAMBDA {
    const auto field = Wide::PartBits(shift.parts[i] + (kDoubleRounder + kDoubleBias));
    return mantissa.parts[i] * Wide::Part(field << kDoubleBits);
  });
}

// x * 2^unit
CTCFAST_INLINE Scaled with_exponent(Wide x, Real unit) {
  using PartBits = Wide::PartBits;
  const Wide mantissa = Wide::from_parts([&](int i) CTCFAST_INLINE_LAMBDA {
    return Wide::Part((PartBits(x.parts[i]) & ((1ULL << kDoubleBits) - 1)) | PartBits(1 - Wide::Part{}));
  });
  const Vec field = by_position(Wide::from_parts([&](int i) CTCFAST_INLINE_LAMBDA {
    return Wide::Part(PartBits(x.parts[i]) >> kDoubleBits | PartBits(kDoubleRounder - Wide::Part{})) - kDoubleRounder;
  }));
  return {by_position(mantissa), select(field == 0, broadcast(kImpossible), field + (unit - kDoubleBias))};
}

}  // namespace ctcfast::CTCFAST_BUILD
