// Units in which alpha and beta can cross a block as plain numbers. docs/numerics.md has the argument.
//
// Alpha's unit changes by a fixed power of two from each position to the next, and beta's by the inverse. So a cell's
// product has the same unit everywhere, and that is 2^-kSpare of the total. What underflows in one row reaches a
// posterior times a number of the other row. Unless that has overflowed, it is at most 2^(2 - kSpare).
#pragma once

#include <cmath>

#include "lattice.hpp"

namespace ctcfast::CTCFAST_BUILD {

class Tilt {
 public:
  static constexpr int kSpare = kSingle ? 64 : 128;

  // Chooses the units for alpha before a block and beta after it, and tells whether they leave room to grow.
  bool fit(const Cells<Scaled>* alpha, const Cells<Scaled>* beta, Span tiles, Real total_exponent) {
    first_tile_ = tiles.begin;
    const auto try_slope = [&](int slope) {
      const Real top = highest(alpha, tiles, slope);
      return Trial{top, top + highest(beta, tiles, -slope) - total_exponent};
    };
    // The excess is convex in the slope, and the last block's slope is usually still good.
    Trial best = try_slope(slope_);
    for (const int step : {1, -1}) {
      while (best.excess > kGoodExcess && std::abs(slope_ + step) <= kSteepest) {
        const Trial next = try_slope(slope_ + step);
        if (next.excess >= best.excess) break;
        best = next, slope_ += step;
      }
    }
    if (!(best.excess <= kMostExcess)) return false;
    alpha_unit_ = best.highest_alpha - std::floor((best.excess + kSpare) / 2);
    beta_unit_ = total_exponent - kSpare - alpha_unit_;
    return true;
  }

  // The exponents of a tile's units.
  CTCFAST_INLINE Vec units(Direction direction, Index tile) const {
    const Vec rise = (lane_numbers() + Real((tile - first_tile_) * kLanes)) * Real(slope_);
    return direction == kAlpha ? alpha_unit_ + rise : beta_unit_ - rise;
  }

  // What turns a neighbour's unit into a position's, in either row.
  Vec factor() const { return ldexp(broadcast(1), broadcast(-slope_)); }

 private:
  struct Trial {
    Real highest_alpha;
    Real excess;  // how many bits the highest alpha times the highest beta is above the total
  };

  static constexpr Real kMostExcess = 2 * (kExponentBias - 12) - kSpare, kGoodExcess = kMostExcess / 2;
  static constexpr int kSteepest = 12;  // so that what underflows can't grow to the top of the range within a block

  // The highest exponent of a row, once a slope is taken off it.
  static Real highest(const Cells<Scaled>* row, Span tiles, int slope) {
    Vec rise = lane_numbers() * Real(slope), found = broadcast(-kInfinity);
    for (Index tile = tiles.begin; tile < tiles.end; ++tile, rise += Real(kLanes * slope))
      found = max(found, max(row[tile].blank.exponent, row[tile].label.exponent) - rise);
    return lane_max(found);
  }

  int slope_ = 0;  // bits for each position
  Index first_tile_ = 0;
  Real alpha_unit_ = 0, beta_unit_ = 0;  // at the first position
};

}  // namespace ctcfast::CTCFAST_BUILD
