// How much regret a sweep expects to end with, in bits. A bad guess costs time, and no accuracy.
#pragma once

#include <algorithm>
#include <cmath>

#include "lattice.hpp"

namespace ctcfast::CTCFAST_BUILD {

class RegretGuess {
 public:
  // For a sweep of so many of the target's blocks.
  RegretGuess(const Target& target, Index blocks, bool may_drop)
      : tiles_(target.tiles), target_blocks_(target.blocks), blocks_(blocks) {
    if (!may_drop || tiles_ < kFewestTiles) return;
    bits_ = kMisheardWord + std::min(blocks * kBlock * kFirstRate, kMostAtFirst);
  }

  bool drops_anything() const { return bits_ < INFINITY; }

  void start_attempt() { done_ = work_ = 0, least_ = 0; }

  // Notes a block that swept so many tiles, and the least regret after it.
  void observe(Index tiles, double least) { ++done_, work_ += tiles + kBlockCost, least_ = least; }

  // Whether the sweep so far says anything about the paths that will matter.
  bool is_informed() const { return done_ >= kWarmUp && !is_lost(); }

  // The tiles that a path has reached by now at a third of the average pace, or faster.
  Span on_schedule(Direction direction) const {
    const Index passed = ceil_div(tiles_ * done_, 3 * target_blocks_);
    return direction == kAlpha ? Span{passed, tiles_} : Span{0, tiles_ - 1 - passed};
  }

  // For an attempt that has dropped nothing yet. A late start would risk more than it could save, and only a long item
  // is worth waiting for a lost sweep to recover.
  bool is_too_late() const { return done_ > kWarmUp + blocks_ / 3 || (is_lost() && tiles_ < kManyTiles); }

  // The regret above which a cell may go. A projection from few blocks gets more room.
  double limit() const { return std::max(bits_, (kCaution + kEarlyCaution / std::sqrt(done_)) * projected()); }

  // After an attempt that was given up on the way.
  void raise() { raise_by(kGrowth); }

  // After one that came to its end, and found that it needed this regret. That is enough, since dropping cells only
  // lowers the total. But if it is far above what was dropped, it may be due to the dropping alone.
  void raise_to(double needed, double least_dropped) {
    if (bits_ < needed && needed < kFar * least_dropped) bits_ = needed + 1;
    else raise_by(2 * kFar);
  }

 private:
  static constexpr Index kFewestTiles = 8 * kStrips;  // with fewer, a whole sweep is hardly wider than a pruned one
  static constexpr Index kManyTiles = 32 * kStrips;   // beside which watching the regret costs nothing
  static constexpr Index kBlockCost = 4 * kStrips;    // the tiles that take as long as a block's other work
  static constexpr Index kWarmUp = 4;                 // blocks

  static constexpr double kMisheardWord = 48;
  static constexpr double kFirstRate = 1. / 3, kMostAtFirst = 1000;  // for each frame, and in all
  static constexpr double kCaution = 1.3, kEarlyCaution = 3, kGrowth = 1.5, kNear = 1.4, kFar = 4;  // factors
  static constexpr double kMostWaste = 1. / 12, kMostWasteWhenNear = 1. / 3;  // shares of a whole sweep

  // It loses a bit in each frame.
  bool is_lost() const { return done_ >= kWarmUp && least_ > kMisheardWord + kBlock * done_; }

  // The regret at the end, if the sweep goes on as it began.
  double projected() const { return least_ * blocks_ / done_; }

  // The first guess was blind, and an attempt that nearly got through has a sound projection. After any other, the
  // regret lies in a passage of unknown length. Attempts to get past that cost more each time, so they end early.
  void raise_by(double least_factor) {
    const double factor = std::max(least_factor, kGrowth * projected() / bits_);
    const bool was_near = bits_ < projected() && projected() < kNear * bits_;
    const double foreseen = wasted_ ? factor * work_ : 0;
    wasted_ += work_;
    const bool is_too_dear = wasted_ + foreseen > tiles_ * blocks_ * (was_near ? kMostWasteWhenNear : kMostWaste);
    bits_ = is_too_dear ? INFINITY : factor * bits_;
  }

  const Index tiles_, target_blocks_, blocks_;
  double bits_ = INFINITY;
  Index wasted_ = 0;           // work, in tiles, by all the attempts that failed
  Index done_ = 0, work_ = 0;  // the blocks and the work of this attempt
  double least_ = 0;
};

}  // namespace ctcfast::CTCFAST_BUILD
