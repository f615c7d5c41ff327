// What a row of alpha and a row of beta at the same frame tell about all the paths.
#pragma once

#include "lattice.hpp"

namespace ctcfast::CTCFAST_BUILD {

// The sum over all paths: alpha times beta, added over the cells of any one frame.
struct Total {
  Real mantissa, exponent;

  static Total of(const Cells<Scaled>* alpha, const Cells<Scaled>* beta, Index tiles) {
    Vec highest = broadcast(-kInfinity), sum{};
    for (Index tile = 0; tile < tiles; ++tile) highest = max(highest, path_exponent(alpha[tile], beta[tile]));
    const Real exponent = lane_max(highest);
    for (Index tile = 0; tile < tiles; ++tile)
      sum += (alpha[tile].blank * beta[tile].blank + alpha[tile].label * beta[tile].label).over(broadcast(exponent));
    return {lane_sum(sum), exponent};
  }

  bool is_exact() const { return exponent > -kExactExponent; }

  static Vec path_exponent(const Cells<Scaled>& alpha, const Cells<Scaled>& beta) {
    return max((alpha.blank * beta.blank).exponent, (alpha.label * beta.label).exponent);
  }
};

// Once the total is known, so is the share of it that passes through each cell. Dropping a cell takes exactly that
// share of the paths out of all later sums, so the second pass over the lattice keeps only the tiles that matter.
// They are held as runs, in order: there are several if the paths form groups, as when a text is spoken twice.
class LiveTiles {
 public:
  LiveTiles(const Total& total, const Item& item, const Target& target, Arena& arena)
      : reference_(broadcast(total.exponent)), step_(Real(1) / (4096 + 2 * target.blocks)),
        allowance_(total.mantissa * share_to_drop(item)),
        runs_(arena.take<Span>(target.tiles / kLeastGap + 1)), found_(arena.take<Span>(target.tiles / kLeastGap + 1)) {}

  // Finds the tiles among these that matter. Spans have to be searched in order.
  void search(const Cells<Scaled>* alpha, const Cells<Scaled>* beta, Span tiles) {
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      const Vec shares = (alpha[tile].blank * beta[tile].blank).over(reference_) +
                         (alpha[tile].label * beta[tile].label).over(reference_);
      if (!any(shares > allowance_ * step_)) {
        allowance_ -= lane_sum(shares);
        continue;
      }
      if (found_count_ && tile - found_[found_count_ - 1].end < kLeastGap) found_[found_count_ - 1].end = tile + 1;
      else found_[found_count_++] = {tile, tile + 1};
    }
  }

  // What the searches found becomes the runs.
  void update() {
    std::swap(runs_, found_);
    count_ = std::exchange(found_count_, 0);
  }

  // Zeroes a row's other tiles within a window.
  void clear_others(Cells<Scaled>* row, Span window) const {
    Index tile = window.begin;
    for (const Span run : *this) {
      while (tile < min(run.begin, window.end)) row[tile++] = Cells<Scaled>::zero();
      tile = max(tile, run.end);
    }
    while (tile < window.end) row[tile++] = Cells<Scaled>::zero();
  }

  const Span* begin() const { return runs_; }
  const Span* end() const { return runs_ + count_; }
  Span hull() const { return count_ ? Span{runs_[0].begin, runs_[count_ - 1].end} : Span{}; }

 private:
  static constexpr Index kLeastGap = 2 * kStrips;  // so that runs stay apart when each grows by a block's reach

  // Less than a rounding of the total. An item that is redone for its doubt is the one whose posterior spreads wide,
  // and its two halves may drop a twentieth of the error that single precision is allowed.
  static Real share_to_drop(const Item& item) {
    if (item.logits.dtype == kFloat64) return 0x1p-54;
    return kSingle && !kUnbiased ? 0x1p-25 : 0x1p-21;
  }

  const Vec reference_;
  const Real step_;  // the part of the allowance that one position may take
  Real allowance_;   // what this half may still drop
  Span *runs_, *found_;
  Index count_ = 0, found_count_ = 0;
};

// Dither makes every rounding as likely to go up as down, but one: a term near 2^-24 of a sum is always lost, or always
// doubled. That cancels among paths that run together, but tilts the odds between rivals. A share p of the paths that
// stays apart from the rest for n additions can be off by 5.6e-8 n p (1 - p), and a path takes one such addition for
// each frame, and one for each label if entries have no weight. While it stays apart, no cell holds more than 1 - p of
// the posterior. So once a block, for a ladder of shares, this notes for how long that has been so.
class Doubt {
 public:
  static bool is_possible(const Target& target) { return kSingle && target.frames + labels_of(target) > kHarmless; }

  explicit Doubt(const Target& target) : needed_(is_possible(target)), labels_(labels_of(target)) {}

  void add(const Cells<Scaled>* alpha, const Cells<Scaled>* beta, const LiveTiles& live, const Total& total) {
    if (!needed_) return;
    Vec sum{}, highest{};
    for (const Span run : live) {
      for (Index tile = run.begin; tile < run.end; ++tile) {
        const Vec blank = (alpha[tile].blank * beta[tile].blank).over(broadcast(total.exponent));
        const Vec label = (alpha[tile].label * beta[tile].label).over(broadcast(total.exponent));
        sum += blank + label, highest = max(highest, max(blank, label));
      }
    }
    const Real rest = 1 - lane_max(highest) / lane_sum(sum);
    for (int rung = 0; rung < kRungs; ++rung) {
      run_[rung] = rest * (16 << 2 * rung) >= 1 ? run_[rung] + kBlock : 0;
      longest_[rung] = max(longest_[rung], run_[rung]);
    }
  }

  // Whether single precision may fall short, given the doubt of the item's other half if that is known.
  bool is_excessive(const Doubt* other = nullptr) const {
    for (int rung = 0; needed_ && rung < kRungs; ++rung) {
      const Index frames = longest_[rung] + (other ? other->longest_[rung] : 0) + 2 * kBlock;
      if (frames + min(frames, labels_) > kHarmless << 2 * rung) return true;
    }
    return false;
  }

 private:
  // Additions, for even odds. Unbiased ones only add noise, which after 32 times as many is a fifth of the bound.
  static constexpr Index kHarmless = kUnbiased ? 32 * 1280 : 1280;
  static constexpr int kRungs = 6;  // shares of 1/16 or more, 1/64, ...: as far as a float item's length can matter
  static Index labels_of(const Target& target) { return kFused ? 0 : target.length; }

  const bool needed_;
  const Index labels_;
  Index run_[kRungs] = {}, longest_[kRungs] = {};
};

}  // namespace ctcfast::CTCFAST_BUILD
