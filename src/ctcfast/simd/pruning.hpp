// A sweep that leaves out the cells which provably can't matter. docs/numerics.md has the argument.
//
// A cell's regret is how many bits it is below a ceiling: the most that any cell could hold by then. Going on from a
// cell only adds regret, so one can be dropped if it already has more than the paths that matter will end with. That is
// known only at the end. So a sweep guesses it, notes the least regret that it drops, and is repeated if need be.
#pragma once

#include <cmath>

#include "checkpoints.hpp"
#include "guess.hpp"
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
    const int others = 3;              // for two halves, and for the three steps that beta takes before an emission
    const double errors = mantissas + additions * std::numeric_limits<Real>::epsilon();
    return kMantissaBits + 11 + cells + weights + others + errors;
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
template <class Sweep, class Ceiling>
class Pruner {
 public:
  // A delay penalty's weights can lower a regret, so nothing is dropped with one.
  Pruner(const Sweep& sweep, Checkpoints<Sweep>& checkpoints, Ceiling start)
      : sweep_(sweep), checkpoints_(checkpoints), start_(start), margin_(Ceiling::margin(sweep.job, sweep.target)),
        guess_(sweep.target, checkpoints.blocks().size(), sweep.job.prunes && !sweep.job.delay_penalty) {}

  // Sweeps to the end, unless the last sweep still stands. prepare(block) makes a block's emissions current.
  template <class Prepare>
  void record(Prepare prepare) {
    while (!stands_) {
      start_row<Sweep::kDirection>(sweep_.row, sweep_.target);
      std::fill_n(sweep_.kept, sweep_.target.blocks, sweep_.target.all_tiles());
      guess_.start_attempt();
      attempt_ = {guess_.drops_anything()};
      Ceiling ceiling = start_;
      stands_ = checkpoints_.record(prepare, [&](Index block, Span tiles) {
        attempt_.last_tiles = tiles;
        return !attempt_.drops || review(block, tiles, ceiling);
      });
      if (!stands_) guess_.raise();
    }
  }

  // log2 of the highest cell at the end.
  double highest() const { return highest(attempt_.last_tiles); }

  // Whether the sweep stands, given log2 of the least that a cell at its end needs to come to the total by itself.
  bool is_proved(double needed) {
    const double regret = attempt_.ceiling - needed;
    stands_ = attempt_.least_dropped == INFINITY || attempt_.least_dropped > regret + margin_;
    if (!stands_) guess_.raise_to(regret, attempt_.least_dropped);
    return stands_;
  }

 private:
  struct Attempt {
    bool drops;  // it stops doing so only if it never has
    double ceiling = 0, least_dropped = INFINITY;
    Span last_tiles{};
  };

  // Drops what it can after a block, and tells whether the attempt can still succeed.
  bool review(Index block, Span tiles, Ceiling& ceiling) {
    ceiling.add_block();
    attempt_.ceiling = ceiling.bits();
    const double best = highest(tiles), least = attempt_.ceiling - best;
    guess_.observe(tiles.size(), least);
    if (attempt_.least_dropped == INFINITY && guess_.is_too_late()) attempt_.drops = false;
    // If the best path hardly gets on, as when a model gives only blanks, its regret is all still to come.
    if (attempt_.drops && guess_.is_informed() && highest(tiles & guess_.on_schedule(Sweep::kDirection)) == best)
      drop(block, tiles, guess_.limit() + margin_);
    const Index next = block + Sweep::kStep;
    const bool is_stuck = checkpoints_.blocks().contains(next) && sweep_.band(next).size() <= 0;
    return !is_stuck && !(least + margin_ > attempt_.least_dropped);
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

  double highest(Span tiles) const {
    const auto* const row = sweep_.row + tiles.begin;
    return lane_max(highest_of(tiles.size(), [=](Index i) CTCFAST_INLINE_LAMBDA {
      return max(Ceiling::bits_of(row[i].blank), Ceiling::bits_of(row[i].label));
    }));
  }

  const Sweep& sweep_;
  Checkpoints<Sweep>& checkpoints_;
  const Ceiling start_;
  const double margin_;
  RegretGuess guess_;
  Attempt attempt_{};
  bool stands_ = false;
};

}  // namespace ctcfast::CTCFAST_BUILD
