// A sweep that leaves out the cells which provably can't matter. docs/numerics.md has the argument.
//
// A cell's regret is how far it is below the most that any cell could hold by then. Going on from a cell only adds
// regret, so one whose regret is past that of the whole item, by a margin, can be dropped. The item's regret is known
// only at the end. So a sweep guesses it, notes the least regret that it drops, and is repeated if that was too little.
#pragma once

#include <cmath>

#include "checkpoints.hpp"
#include "softmax.hpp"
#include "wide_sweep.hpp"

namespace ctcfast::CTCFAST_BUILD {

// A row of the lattice and what it takes to move it.
template <Direction kWay, class Number>
struct Sweep {
  static constexpr Direction kDirection = kWay;
  static constexpr int kStep = kDirection == kAlpha ? 1 : -1;

  const Job& job;
  const Target& target;
  Emissions<Number>& emissions;
  Cells<Number>* row;
  Span* kept;  // by block, and for one more at either end: the tiles that are left after it

  WideSweep<kWay>* wide;  // null, or a faster way to try first

  Sweep(const Job& job, const Target& target, Emissions<Number>& emissions, WideSweep<kWay>* wide, Arena& arena)
      : job(job), target(target), emissions(emissions), row(arena.take<Cells<Number>>(target.tiles)),
        kept(arena.filled(target.blocks + 2, target.all_tiles()) + 1), wide(wide) {}

  // Takes the row through the current block of `emissions`.
  void move(Span tiles) const {
    bool has_moved = false;
    if constexpr (std::is_same_v<Number, Scaled>)
      has_moved = !emissions.delay() && wide->move(row, tiles, emissions.prefetcher(kStep, tiles));
    if (!has_moved) sweep_block<kDirection>(row, tiles, target, emissions);
    clear_dropped(emissions.frames().begin / kBlock, tiles);
  }

  void clear_dropped(Index block, Span tiles) const {
    for (const Span dropped : {tiles & Span{0, kept[block].begin}, tiles & Span{kept[block].end, target.tiles}})
      for (Index tile = dropped.begin; tile < dropped.end; ++tile) row[tile] = Cells<Number>::zero();
  }

  // The tiles that can hold anything during a block.
  Span band(Index block) const {
    Span reached = kept[block - kStep];
    kDirection == kAlpha ? reached.end += kStrips : reached.begin -= kStrips;
    return reached & target.band(block);
  }

  // The tiles from which the sweep can get to `goal` in some blocks.
  Span reaching(Span goal, Span blocks) const {
    (kDirection == kAlpha ? goal.begin -= blocks.size() * kStrips : goal.end += blocks.size() * kStrips);
    return goal & target.all_tiles();
  }
};

// What came of an attempt at a sweep. Regrets are in bits.
struct Attempt {
  double ceiling = 0;               // the logarithm of the most that a cell could hold
  double least_dropped = INFINITY;  // of the regrets
  double projected = 0;             // the whole item's regret, if it goes on as it began
  Index tiles = 0;                  // that were swept, over all blocks
  bool gave_up = false;

  // Of two halves.
  Attempt operator+(const Attempt& other) const {
    return {ceiling + other.ceiling, std::min(least_dropped, other.least_dropped),
            std::max(projected, other.projected), tiles + other.tiles, gave_up || other.gave_up};
  }
};

// The regret that an item is taken to stay within. No result depends on a good guess, only the time.
class Guess {
 public:
  // A cell may be dropped if its regret is `margin` more than the item's.
  Guess(const Job& job, const Target& target, double margin) : margin(margin), target_(target) {
    // A delay penalty's weights can lower a regret. A short target has little beside the tiles that a block reaches.
    if (job.prunes && !job.delay_penalty && target.length >= 4 * kBlock)
      regret_ = 48 + std::min(target.frames / 4., 1000.);
  }

  const double margin;

  double regret() const { return regret_; }

  // Whether nothing that matters was dropped on the way to this log2(total). If something may have been, it guesses anew.
  bool holds(const Attempt& attempt, double total) {
    const double found = attempt.ceiling - total;
    if (!attempt.gave_up && (attempt.least_dropped == INFINITY || attempt.least_dropped > found + margin)) return true;
    wasted_ += attempt.tiles, growth_ *= 2;
    const bool is_certain = !attempt.gave_up && regret_ < found && found < 4 * attempt.least_dropped;
    if (is_certain) regret_ = found + 1;
    else if (wasted_ > target_.tiles * target_.blocks / kMostWaste) regret_ = INFINITY;
    else regret_ = std::max(growth_ * regret_, attempt.projected);
    return false;
  }

 private:
  static constexpr Index kMostWaste = 25;  // as a divisor of the whole lattice

  const Target& target_;
  double regret_ = INFINITY, growth_ = 1;
  Index wasted_ = 0;
};

// The most that a cell can hold in a sum over paths. Paths from one cell differ in their classes, so a frame multiplies
// what they add up to by at most the sum of its emissions.
class SumCeiling {
 public:
  // Bits by which `bits` may be off, from leaving out mantissas and from rounding.
  static double most_error(const Job& job, const Target& target) {
    const double roundings = target.frames * (min(job.classes, target.columns + kMostColumns) + 64.);
    return 2 * kLanes + roundings * std::numeric_limits<Real>::epsilon();
  }

  explicit SumCeiling(PlainEmissions& emissions) : emissions_(emissions) {}

  void add_block() {
    emissions_.update();
    for_each_strip(emissions_.block().frames, [&](int index, Span strip) {
      const Vec sums = select(lane_numbers() < Real(strip.size()), emissions_.sums(index), broadcast(1));
      product_ = normalised({product_.mantissa * sums, product_.exponent});
    });
  }

  double bits() const { return lane_sum(product_.exponent); }
  static CTCFAST_INLINE Vec bits_of(Scaled cell) { return cell.exponent; }

 private:
  PlainEmissions& emissions_;
  Scaled product_ = Scaled::one();
};

// Makes one attempt at a sweep, and drops the tiles at either end of the row while their regret is past the guess.
template <class Sweep, class Ceiling>
class Pruner {
 public:
  Pruner(const Sweep& sweep, const Guess& guess, Ceiling ceiling) : sweep_(sweep), guess_(guess), ceiling_(ceiling) {}

  // prepare(block) makes a block's emissions current.
  template <class Prepare>
  Attempt record(Checkpoints<Sweep>& checkpoints, Prepare prepare) {
    start_row<Sweep::kDirection>(sweep_.row, sweep_.target);
    std::fill_n(sweep_.kept, sweep_.target.blocks, sweep_.target.all_tiles());
    checkpoints.record(prepare, [&](Index block, Span tiles) { return guess_.regret() == INFINITY || review(block, tiles); });
    return attempt_;
  }

 private:
  static constexpr Index kWarmUp = 4 * kBlock;  // frames, before which a projection means little

  bool review(Index block, Span tiles) {
    frames_ += sweep_.emissions.frames().size();
    ceiling_.add_block();
    attempt_.ceiling = ceiling_.bits();
    attempt_.tiles += tiles.size();
    if (frames_ < kWarmUp) return true;

    const double least = regret_of(tiles);
    attempt_.projected = 1.5 * least * sweep_.target.frames / frames_;
    const double limit = std::max(guess_.regret(), attempt_.projected) + guess_.margin;
    Span kept = tiles;
    while (kept.size() > 1 && drops(kept.begin, limit)) ++kept.begin;
    while (kept.size() > 1 && drops(kept.end - 1, limit)) --kept.end;
    sweep_.kept[block] = kept;
    sweep_.clear_dropped(block, tiles);

    const Index next = block + Sweep::kStep;
    const bool is_stuck = 0 <= next && next < sweep_.target.blocks && sweep_.band(next).size() <= 0;
    attempt_.gave_up = is_stuck || least + guess_.margin > attempt_.least_dropped;
    return !attempt_.gave_up;
  }

  bool drops(Index tile, double limit) {
    const double regret = regret_of({tile, tile + 1});
    if (!(regret > limit)) return false;
    attempt_.least_dropped = std::min(attempt_.least_dropped, regret);
    return true;
  }

  // The least.
  double regret_of(Span tiles) const {
    const auto* const row = sweep_.row + tiles.begin;
    const auto bits = [=](Index i) CTCFAST_INLINE_LAMBDA {
      return max(Ceiling::bits_of(row[i].blank), Ceiling::bits_of(row[i].label));
    };
    return attempt_.ceiling - lane_max(highest_of(tiles.size(), bits));
  }

  const Sweep& sweep_;
  const Guess& guess_;
  Ceiling ceiling_;
  Attempt attempt_;
  Index frames_ = 0;
};

}  // namespace ctcfast::CTCFAST_BUILD
