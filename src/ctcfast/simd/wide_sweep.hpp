// A sweep in plain doubles, which share one exponent for a run of tiles and the length of a block.
//
// That saves lining up exponents for each addition. Nothing can leave a double's range unseen: a cell that isn't 0 is
// at least the lowest cell at the start times each frame's lowest emission, and a frame at most triples the highest.
#pragma once

#include <optional>

#include "lattice.hpp"
#include "plain_emissions.hpp"
#include "wide.hpp"

namespace ctcfast::CTCFAST_BUILD {

// `advance` and `retreat`, with the additions in the order that waits least for the neighbour. Doubles are too exact
// for the order to matter. `skip` is 0 for a repeat, and otherwise the weight of an entry.
template <class Links>
CTCFAST_INLINE void advance_wide(Cells<Wide>& alpha, Links& links, Wide skip, Wide p_blank, Wide p_label) {
  const Wide before = links.pass(alpha.label);
  alpha.label = multiply_add(before, skip, plus_entry(alpha.label, alpha.blank)) * p_label;
  alpha.blank = (alpha.blank + before) * p_blank;
}
template <class Links>
CTCFAST_INLINE void retreat_wide(Cells<Wide>& beta, Links& links, Wide skip, Wide p_blank, Wide p_label) {
  const Wide blank = beta.blank * p_blank, label = beta.label * p_label;
  beta.blank = plus_entry(blank, label);
  beta.label = label + links.pass(multiply_add(label, skip, blank));
}

template <Direction kDirection>
class WideSweep {
 public:
  WideSweep(const Target& target, PlainEmissions& emissions, Arena& arena)
      : emissions_(emissions), row_(arena.take<Cells<Wide>>(target.tiles)),
        runs_(arena.take<Run>(target.tiles)), skips_(arena.take<Wide>(target.tiles)),
        was_swept_(arena.take<bool>(target.blocks)), layout_(emissions.block().layout) {
    if (target.tiles < kFewestTiles) return;  // `move` will refuse every block
    std::int32_t* const slots = arena.take<std::int32_t>(target.tiles * kLanes);
    for (Index tile = 0, first = 0; tile < target.tiles; ++tile, first += kLanes) {
      skips_[tile] = by_lane(select(target.repeats[tile], Vec{}, broadcast(kEntryWeight)));
      for (int lane = 0; lane < kLanes; ++lane) slots[first + lane] = layout_.slots[first + Wide::position_of(lane)];
    }
    layout_.slots = slots;
  }

  // Takes the row through the current block, or else leaves it as it is and says so. A replay of part of the block's
  // band does as the whole band did, and so rounds alike. Each of its tiles fits by itself, since it did in its run.
  bool move(Cells<Scaled>* row, Index block, Span tiles, bool is_part, const Prefetcher& prefetch) {
    bool& was_swept = was_swept_[block];
    if (!is_part) was_swept = tiles.size() >= kFewestTiles;
    if (!was_swept) return false;
    emissions_.update();
    count_ = 0;
    const bool may_fit = is_part || (emissions_.are_exact() && !has_a_steep_end(row, tiles));
    was_swept = may_fit && plan(row, tiles, tiles, is_part ? 1 : kShortestRun);
    if (!was_swept) return false;
    // A run needs the tiles before it as they were.
    for (Index n = count_ - 1; n >= 0; --n) move(row, runs_[n], prefetch);
    return true;
  }

 private:
  // The exponent that a run's highest cell starts with, and the bits from there down to the lowest double.
  static constexpr Real kTop = kDoubleBias - 2 * kBlock, kRange = kTop + kDoubleBias - 1;
  // On fewer, a sweep mostly waits for its own results, and converting the row isn't repaid.
  static constexpr Index kFewestTiles = kSingle && kVectorBytes == 64 ? 6 : 2;
  static constexpr Index kShortestRun = max(2 * kStrips, kFewestTiles);

  struct Run {
    Span tiles, sources;  // the second includes the tiles from which paths can come into the first
    Real unit;
  };

  // The run of these tiles, if the exponents of its sources are close enough for the block.
  std::optional<Run> run_of(const Cells<Scaled>* row, Span tiles, Span all) const {
    const Span sources = leading_to<kDirection>(tiles, 1) & all;
    Vec highest = broadcast(kImpossible), lowest = -highest;
    for (Index tile = sources.begin; tile < sources.end; ++tile) {
      for (const Vec exponent : {row[tile].blank.exponent, row[tile].label.exponent}) {
        highest = max(highest, exponent);
        lowest = min(lowest, select(exponent > kImpossible, exponent, -broadcast(kImpossible)));
      }
    }
    const Real top = lane_max(highest), bottom = -lane_max(-lowest);
    const bool has_exact_exponents = bottom > -4 * kExactExponent;
    if (!has_exact_exponents || top - bottom + emissions_.most_fall() > kRange) return {};
    return Run{tiles, sources, top > kImpossible ? top - kTop : 0};
  }

  // A long row that is too steep usually shows it at an end, which spares reading the rest.
  bool has_a_steep_end(const Cells<Scaled>* row, Span all) const {
    if (all.size() < 8 * kShortestRun) return false;
    return !run_of(row, {all.begin, all.begin + kShortestRun}, all) ||
           !run_of(row, {all.end - kShortestRun, all.end}, all);
  }

  // Halves `tiles` until each part is a run, and lists those in the sweep's order.
  bool plan(const Cells<Scaled>* row, Span tiles, Span all, Index shortest) {
    if (const auto run = run_of(row, tiles, all)) {
      runs_[count_++] = *run;
      return true;
    }
    if (tiles.size() < 2 * shortest) return false;
    const Index middle = tiles.begin + tiles.size() / 2;
    const Span halves[] = {{tiles.begin, middle}, {middle, tiles.end}};
    return plan(row, halves[kDirection == kBeta], all, shortest) &&
           plan(row, halves[kDirection == kAlpha], all, shortest);
  }

  void move(Cells<Scaled>* row, const Run run, const Prefetcher& prefetch) {
    Cells<Wide>* const wide = row_;
    for (Index tile = run.sources.begin; tile < run.sources.end; ++tile)
      wide[tile] = {in_wide_unit(row[tile].blank, run.unit), in_wide_unit(row[tile].label, run.unit)};
    sweep(run.sources, prefetch);
    for (Index tile = run.tiles.begin; tile < run.tiles.end; ++tile)
      row[tile] = {with_exponent(wide[tile].blank, run.unit), with_exponent(wide[tile].label, run.unit)};
  }

  void sweep(Span tiles, const Prefetcher prefetch) {
    const EmissionBlock<Plain> block{layout_, emissions_.block().numbers, emissions_.block().frames};
    const EmissionBlock<Plain>::Blank narrow_blanks(block);
    double blanks[kBlock];
    for (Index frame = 0; frame < block.frames.size(); ++frame) blanks[frame] = narrow_blanks[frame].value[0];
    const auto step = [=](Index tile, Index frame, Cells<Wide>& cells, auto& links, const Wide& skip, double p_blank,
                         const auto& p_label) CTCFAST_INLINE_LAMBDA {
      prefetch(tile, frame);
      const Wide label = Wide::of(p_label[frame].value);
      if constexpr (kDirection == kAlpha) advance_wide(cells, links, skip, Wide::all(p_blank), label);
      else retreat_wide(cells, links, skip, Wide::all(p_blank), label);
    };
    with_spread<Wide>(block, [&](auto spread) CTCFAST_INLINE_LAMBDA {
      sweep_tiles<kGroupOf<Wide>>(tiles, block.frames.size(),
                                  tile_sweep<kDirection>(row_, skips_, blanks, spread, step));
    });
  }

  PlainEmissions& emissions_;
  Cells<Wide>* const row_;
  Run* const runs_;
  Wide* const skips_;
  bool* const was_swept_;  // by block
  EmissionLayout layout_;  // with the slots in the order of the lanes
  Index count_ = 0;
};

}  // namespace ctcfast::CTCFAST_BUILD
