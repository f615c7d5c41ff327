// A row of the lattice and what it takes to move it, for `Checkpoints` to record and replay.
#pragma once

#include "wide_sweep.hpp"

namespace ctcfast::CTCFAST_BUILD {

template <Direction kWay, class Number>
struct Sweep {
  static constexpr Direction kDirection = kWay;
  static constexpr int kStep = kDirection == kAlpha ? 1 : -1;

  const Job& job;
  const Target& target;
  Emissions<Number>& emissions;
  Cells<Number>* row;
  Span* kept;             // by block, and for one more at either end: the tiles that a `Pruner` left after it
  WideSweep<kWay>* wide;  // a faster way to try first, for `Scaled` numbers

  Sweep(const Job& job, const Target& target, Emissions<Number>& emissions, WideSweep<kWay>* wide, Arena& arena)
      : job(job), target(target), emissions(emissions), row(arena.take<Cells<Number>>(target.tiles)),
        kept(arena.filled(target.blocks + 2, target.all_tiles()) + 1), wide(wide) {}

  // Takes the row through the current block of `emissions`.
  void move(Span tiles) const {
    const Index block = emissions.frames().begin / kBlock;
    bool has_moved = false;
    if constexpr (std::is_same_v<Number, Scaled>) {
      const bool is_part = tiles.size() < band(block).size();
      has_moved = !emissions.delay() && wide->move(row, block, tiles, is_part, emissions.prefetcher(kStep, tiles));
    }
    if (!has_moved) sweep_block<kDirection>(row, tiles, target, emissions);
    clear_dropped(block, tiles);
  }

  void clear_dropped(Index block, Span tiles) const {
    for (const Span dropped : {tiles & Span{0, kept[block].begin}, tiles & Span{kept[block].end, target.tiles}})
      for (Index tile = dropped.begin; tile < dropped.end; ++tile) row[tile] = Cells<Number>::zero();
  }

  // The tiles that can hold anything during a block.
  Span band(Index block) const { return reached_from<kDirection>(kept[block - kStep], 1) & target.band(block); }

  // The tiles from which the sweep can get to `goal` in some blocks.
  Span reaching(Span goal, Span blocks) const {
    return leading_to<kDirection>(goal, blocks.size()) & target.all_tiles();
  }
};

}  // namespace ctcfast::CTCFAST_BUILD
