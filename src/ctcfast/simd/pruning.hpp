// A sweep that leaves out the cells which provably can't matter. docs/numerics.md has the argument.
//
// A cell's regret is how far it is below the most that any cell could hold by then. Going on from a cell only adds
// regret, so one whose regret is past that of the whole item, by a margin, can be dropped. The item's regret is known
// only at the end. So a sweep guesses it, notes the least regret that it drops, and is repeated if that was too little.
#pragma once

#include <cmath>

#include "checkpoints.hpp"
#include "softmax.hpp"
#include "sweep.hpp"

namespace ctcfast::CTCFAST_BUILD {

// What came of an attempt at a sweep, over all of an item's frames or half of them. Regrets are in bits.
struct Attempt {
  bool is_void = true;              // it hasn't been made, or was given up, or may have dropped a cell that matters
  double ceiling = 0;               // log2 of the most that a cell could hold
  double least_dropped = INFINITY;  // of the regrets
  double projected = 0;             // the regret of all its frames, if they go on as they began
  Index tiles = 0;                  // that were swept, over all blocks
};

// The regret that an item is taken to stay within. No result depends on a good guess, only the time.
class Guess {
 public:
  // A cell may be dropped if its regret is `margin` more than the item's.
  Guess(const Job& job, const Target& target, double margin) : margin(margin), target_(target) {
    // A delay penalty's weights can lower a regret.
    if (job.prunes && !job.delay_penalty && target.tiles >= kFewestTiles)
      regret_ = 48 + std::min(target.frames / 4., 1000.);
  }

  static constexpr double kCaution = 1.5;  // a factor on a projection

  const double margin;

  double regret() const { return regret_; }

  // Whether the attempts, which came to this log2(total), dropped nothing that matters. If not, it marks those that
  // have to be made again, and guesses anew.
  template <int kCount>
  bool holds(Attempt (&attempts)[kCount], double total) {
    double found = -total, projected = 0;
    bool is_complete = true;
    for (const Attempt& attempt : attempts)
      found += attempt.ceiling, projected += attempt.projected, is_complete &= !attempt.is_void;

    Index tiles = 0;
    for (Attempt& attempt : attempts) {
      const double needed = (is_complete ? found : projected) + margin;
      attempt.is_void |= attempt.least_dropped < INFINITY && !(attempt.least_dropped > needed);
      tiles += attempt.is_void ? attempt.tiles : 0;
    }
    if (!tiles) return true;
    // Dropping cells only adds to the regret that is found, so the true one is no higher.
    if (is_complete && regret_ < found && found < 4 * projected) regret_ = found + 1;
    else raise(kCaution * projected, tiles);
    return false;
  }

 private:
  // With fewer, a sweep is hardly wider than the tiles around the best path.
  static constexpr Index kFewestTiles = 8 * kStrips;
  static constexpr Index kMostWaste = 8;  // as a divisor of the whole lattice

  // The first guess was blind. If a projection falls short too, the regret lies in a passage of unknown length.
  // Attempts to get past it cost more each time, so they end before they come to much.
  void raise(double projected, Index wasted_tiles) {
    const double factor = std::max(2., projected / regret_), foreseen = wasted_ ? factor * wasted_tiles : 0;
    wasted_ += wasted_tiles;
    regret_ = wasted_ + foreseen > target_.tiles * target_.blocks / kMostWaste ? INFINITY : factor * regret_;
  }

  const Target& target_;
  double regret_ = INFINITY;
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
    attempt_.is_void = false;
    if (guess_.regret() == INFINITY) keep_all();
    checkpoints.record(prepare, [&](Index block, Span tiles) {
      if (attempt_.ceiling < INFINITY) review(block, tiles, checkpoints.blocks().size());
      return !attempt_.is_void;
    });
    return attempt_;
  }

 private:
  static constexpr Index kWarmUp = 4;  // blocks, before which a projection means little
  static constexpr Index kManyTiles = 32 * kStrips;

  // Without a ceiling nothing can be dropped, in this half or the other.
  void keep_all() { attempt_.ceiling = attempt_.projected = INFINITY; }

  void review(Index block, Span tiles, Index all_blocks) {
    ceiling_.add_block();
    attempt_.ceiling = ceiling_.bits();
    attempt_.tiles += tiles.size();
    if (++blocks_ < min(kWarmUp, all_blocks)) return;

    const double least = regret_of(tiles), rate = least / blocks_;
    attempt_.projected = rate * all_blocks;
    // Beside many tiles a review costs nothing, and a bad start may be only an introduction.
    const bool is_hopeless = least > 3 * kBlock + kBlock * blocks_;  // a misheard word, and then a bit for each frame
    if (is_hopeless && sweep_.target.tiles < kManyTiles && attempt_.least_dropped == INFINITY) return keep_all();

    const double limit = std::max(guess_.regret(), Guess::kCaution * rate * sweep_.target.blocks) + guess_.margin;
    Span kept = tiles;
    while (kept.size() > 1 && drops(kept.begin, limit)) ++kept.begin;
    while (kept.size() > 1 && drops(kept.end - 1, limit)) --kept.end;
    sweep_.kept[block] = kept;
    sweep_.clear_dropped(block, tiles);

    const bool is_stuck = blocks_ < all_blocks && sweep_.band(block + Sweep::kStep).size() <= 0;
    attempt_.is_void = is_stuck || least + guess_.margin > attempt_.least_dropped;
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
  Index blocks_ = 0;
};

}  // namespace ctcfast::CTCFAST_BUILD
