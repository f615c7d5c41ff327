// What a row of alpha and a row of beta at the same frame tell about all the paths.
#pragma once

#include "lattice.hpp"

namespace ctcfast::CTCFAST_BUILD {

// The sum over all paths: alpha times beta, added over the cells of any one frame.
struct Total {
  Real mantissa, exponent;

  Total(const Cells<Scaled>* alpha, const Cells<Scaled>* beta, Index tiles) {
    Vec highest = broadcast(-kInfinity), sum{};
    for (Index tile = 0; tile < tiles; ++tile) highest = max(highest, path_exponent(alpha[tile], beta[tile]));
    exponent = lane_max(highest);
    for (Index tile = 0; tile < tiles; ++tile)
      sum += (alpha[tile].blank * beta[tile].blank + alpha[tile].label * beta[tile].label).over(broadcast(exponent));
    mantissa = lane_sum(sum);
  }

  static Vec path_exponent(const Cells<Scaled>& alpha, const Cells<Scaled>& beta) {
    return max((alpha.blank * beta.blank).exponent, (alpha.label * beta.label).exponent);
  }
};

// Once the total is known, so is the share of it that passes through each cell. Dropping a cell takes exactly that
// share of the paths out of all later sums, so the second pass over the lattice keeps only the tiles that matter.
class Pruning {
 public:
  // A pass drops at most 2 * (T + L + kBlock) cells, each with a mantissa below 4. At this threshold all of them
  // together hold less than one rounding error of the total.
  Pruning(const Total& total, const Target& target)
      : threshold_(total.exponent - (kMantissaBits + 4) - bit_width(target.frames + target.length + 2 * kBlock)) {}

  Span significant(const Cells<Scaled>* alpha, const Cells<Scaled>* beta, Span tiles) const {
    const auto matters = [&](Index tile) { return any(Total::path_exponent(alpha[tile], beta[tile]) > threshold_); };
    while (tiles.size() > 1 && !matters(tiles.begin)) ++tiles.begin;
    while (tiles.size() > 1 && !matters(tiles.end - 1)) --tiles.end;
    return tiles;
  }

 private:
  static int bit_width(Index n) { return 64 - __builtin_clzll(n); }
  Real threshold_;
};

// Frames that repeat also repeat their rounding errors. These cancel among paths that run together, but tilt the
// odds between rivals: a share p of the paths that stays apart from the rest for n frames can be off by
// 6e-8 n p (1 - p). While it does, no cell holds more than 1 - p of the posterior. So once a block, for a ladder of
// shares, this notes for how long that has been so.
class Doubt {
 public:
  explicit Doubt(const Target& target) : needed_(kSingle && target.frames > kHarmlessFrames) {}

  void add(const Cells<Scaled>* alpha, const Cells<Scaled>* beta, Span tiles, const Total& total) {
    if (!needed_) return;
    Vec sum{}, highest{};
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      const Vec blank = (alpha[tile].blank * beta[tile].blank).over(broadcast(total.exponent));
      const Vec label = (alpha[tile].label * beta[tile].label).over(broadcast(total.exponent));
      sum += blank + label, highest = max(highest, max(blank, label));
    }
    const Real rest = 1 - lane_max(highest) / lane_sum(sum);
    for (int rung = 0; rung < kRungs; ++rung) {
      run_[rung] = rest * (16 << 2 * rung) >= 1 ? run_[rung] + kBlock : 0;
      longest_[rung] = max(longest_[rung], run_[rung]);
    }
  }

  // Whether single precision may fall short, given the doubts of an item's two halves.
  static bool excessive(const Doubt& early, const Doubt& late) {
    for (int rung = 0; rung < kRungs; ++rung)
      if (early.longest_[rung] + late.longest_[rung] + 2 * kBlock > kHarmlessFrames << 2 * rung) return true;
    return false;
  }

 private:
  static constexpr Index kHarmlessFrames = 1280;  // for even odds
  static constexpr int kRungs = 5;  // shares of 1/16 or more, 1/64, ...: as far as a float item's length can matter
  const bool needed_;
  Index run_[kRungs] = {}, longest_[kRungs] = {};
};

}  // namespace ctcfast::CTCFAST_BUILD
