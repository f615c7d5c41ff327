// A sweep that leaves out the cells which provably can't matter. docs/numerics.md has the argument.
//
// A cell's regret is how many bits it is below a ceiling: the most that any cell could hold by then. Going on from a
// cell only adds regret, so one can be dropped if it already has more than the paths that matter will end with. That is
// known only at the end. So a sweep guesses it, notes the least regret that it drops, and is repeated if need be.
#pragma once

#include <cmath>

#include "checkpoints.hpp"
#include "softmax.hpp"
#include "sweep.hpp"

namespace ctcfast::CTCFAST_BUILD {

// The ceiling for a sum over paths. Paths from one cell differ in their classes, so a frame multiplies what they add up
// to by at most the sum of its emissions.
class SumCeiling {
 public:
  explicit SumCeiling(PlainEmissions& emissions) : emissions_(emissions) {}

  // The extra regret that makes all dropped cells together a thousandth of a rounding of the total.
  static double margin(const Job& job, const Target& target) {
    const int cells = 64 - __builtin_clzll(2 * (target.length + 1) * target.blocks);
    const double weights = target.length * (kEntryWeight - 1) * kLog2E;
    const double additions = target.frames * (min(job.classes, target.columns + kMostColumns) + 64.);
    const int mantissas = kLanes + 2;  // which `bits` and `bits_of` leave out
    return kMantissaBits + 11 + cells + weights + mantissas + additions * std::numeric_limits<Real>::epsilon();
  }

  void add_block() {
    emissions_.update();
    for_each_strip(emissions_.block().frames, [&](int index, Span strip) {
      const Vec sums = select(lane_numbers() < Real(strip.size()), emissions_.sums(index), broadcast(1));
      product_ = normalised(Scaled{product_.mantissa * sums, product_.exponent});
    });
  }

  double bits() const { return lane_sum(product_.exponent); }
  static CTCFAST_INLINE Vec bits_of(Scaled cell) { return cell.exponent; }

 private:
  PlainEmissions& emissions_;
  Scaled product_ = Scaled::one();
};

// Records a sweep, and drops the tiles at either end of its row while their regret is past the guess.
// No result depends on a good guess, only the time.
template <class Sweep, class Ceiling>
class Pruner {
 public:
  Pruner(const Sweep& sweep, Checkpoints<Sweep>& checkpoints, Ceiling start)
      : sweep_(sweep), checkpoints_(checkpoints), start_(start), blocks_(checkpoints.blocks().size()),
        margin_(Ceiling::margin(sweep.job, sweep.target)) {
    // A delay penalty's weights can lower a regret.
    if (sweep.job.prunes && !sweep.job.delay_penalty && sweep.target.tiles >= kFewestTiles)
      guess_ = kMisheardWord + std::min(blocks_ * kBlock / 3., 1000.);
  }

  // Sweeps to the end, unless the last sweep still stands. prepare(block) makes a block's emissions current.
  template <class Prepare>
  void record(Prepare prepare) {
    while (!stands_) {
      start_row<Sweep::kDirection>(sweep_.row, sweep_.target);
      std::fill_n(sweep_.kept, sweep_.target.blocks, sweep_.target.all_tiles());
      attempt_ = {guess_ < INFINITY};
      Ceiling ceiling = start_;
      stands_ = checkpoints_.record(prepare, [&](Index block, Span tiles) {
        attempt_.last_tiles = tiles;
        return !attempt_.drops || review(block, tiles, ceiling);
      });
      if (!stands_) raise_guess(1.5);
    }
  }

  // log2 of the highest cell at the end.
  double highest() const { return highest(attempt_.last_tiles); }

  // Whether the sweep stands, given log2 of the least that a cell at its end needs to come to the total by itself.
  bool is_proved(double needed) {
    const double regret = attempt_.ceiling - needed;
    stands_ = attempt_.least_dropped == INFINITY || attempt_.least_dropped > regret + margin_;
    if (stands_) return true;
    // Dropping cells only lowers the total, so this regret is enough. A huge one may be due to the dropping alone.
    if (guess_ < regret && regret < 4 * attempt_.least_dropped) guess_ = regret + 1;
    else raise_guess(8);
    return false;
  }

 private:
  static constexpr Index kFewestTiles = 8 * kStrips;  // with fewer, a whole sweep is hardly wider than a pruned one
  static constexpr Index kManyTiles = 32 * kStrips;   // beside which a review costs nothing
  static constexpr Index kBlockCost = 4 * kStrips;    // the tiles that take as long as a block's other work
  static constexpr Index kWarmUp = 4;                 // blocks, before which a projection means little
  static constexpr Index kMostWaste = 12;             // as a divisor of a whole sweep
  static constexpr double kMisheardWord = 48;         // its regret

  struct Attempt {
    bool drops;
    double ceiling = 0, least_dropped = INFINITY;
    double projected = 0;  // the regret at the end, if the sweep goes on as it began
    Index blocks = 0, work = 0;
    Span last_tiles{};
  };

  // Drops what it can after a block, and tells whether the attempt can still succeed.
  bool review(Index block, Span tiles, Ceiling& ceiling) {
    ceiling.add_block();
    attempt_.ceiling = ceiling.bits();
    attempt_.work += tiles.size() + kBlockCost;
    const Index done = ++attempt_.blocks;
    if (done < kWarmUp) return true;

    const double best = highest(tiles), least = attempt_.ceiling - best;
    attempt_.projected = least * blocks_ / done;
    // A sweep that loses a bit in each frame, or that hardly gets on, tells little about the paths that will matter.
    // It may recover, but only a long item is worth the wait. A late start would risk more than it could save.
    const bool is_lost = least > kMisheardWord + kBlock * done;
    const bool is_late = done > kWarmUp + blocks_ / 3 || (is_lost && sweep_.target.tiles < kManyTiles);
    if (is_late && attempt_.least_dropped == INFINITY) attempt_.drops = false;
    if (attempt_.drops && !is_lost && highest(tiles & on_schedule(done)) == best) {
      const double caution = 1.3 + 3 / std::sqrt(done);
      drop(block, tiles, std::max(guess_, caution * attempt_.projected) + margin_);
    }
    const bool is_stuck = done < blocks_ && sweep_.band(block + Sweep::kStep).size() <= 0;
    return !is_stuck && !(least + margin_ > attempt_.least_dropped);
  }

  // The tiles that a path reaches in so many blocks at a third of the average pace, or faster.
  Span on_schedule(Index blocks) const {
    const Index tiles = sweep_.target.tiles, passed = ceil_div(tiles * blocks, 3 * sweep_.target.blocks);
    return Sweep::kDirection == kAlpha ? Span{passed, tiles} : Span{0, tiles - 1 - passed};
  }

  void drop(Index block, Span tiles, double limit) {
    Span kept = tiles;
    while (kept.size() > 1 && try_to_drop(kept.begin, limit)) ++kept.begin;
    while (kept.size() > 1 && try_to_drop(kept.end - 1, limit)) --kept.end;
    sweep_.kept[block] = kept;
    sweep_.clear_dropped(block, tiles);
  }

  bool try_to_drop(Index tile, double limit) {
    const double regret = attempt_.ceiling - highest({tile, tile + 1});
    if (!(regret > limit)) return false;
    attempt_.least_dropped = std::min(attempt_.least_dropped, regret);
    return true;
  }

  // The first guess was blind, and an attempt that nearly got through has a sound projection. After any other, the
  // regret lies in a passage of unknown length. Attempts to get past that cost more each time, so they end early.
  void raise_guess(double least_factor) {
    const double factor = std::max(least_factor, 1.5 * attempt_.projected / guess_);
    const bool was_near = guess_ < attempt_.projected && attempt_.projected < 1.4 * guess_;
    const double foreseen = wasted_ ? factor * attempt_.work : 0;
    wasted_ += attempt_.work;
    const bool is_too_dear = wasted_ + foreseen > sweep_.target.tiles * blocks_ / (was_near ? 3 : kMostWaste);
    guess_ = is_too_dear ? INFINITY : factor * guess_;
  }

  double highest(Span tiles) const {
    const auto* const row = sweep_.row + tiles.begin;
    return lane_max(highest_of(tiles.size(), [=](Index i) CTCFAST_INLINE_LAMBDA {
      return max(Ceiling::bits_of(row[i].blank), Ceiling::bits_of(row[i].label));
    }));
  }

  const Sweep& sweep_;
  Checkpoints<Sweep>& checkpoints_;
  const Ceiling start_;
  const Index blocks_;
  const double margin_;
  double guess_ = INFINITY;  // of the regret at the end
  Attempt attempt_{};
  Index wasted_ = 0;
  bool stands_ = false;
};

}  // namespace ctcfast::CTCFAST_BUILD
