// The best path through a text that speech may stray from. It is found as that of plain labels is, from checkpoints.
#pragma once

#include "text_sweep.hpp"

namespace ctcfast::CTCFAST_BUILD {

// What skipping all the labels before a position would cost.
inline Real toll_at(const Script& script, Index position) {
  return position * -on_grid(broadcast(-script.skip_cost))[0];
}

// Gives each tile's fillers, and opens every filler in the row before the first frame.
inline const Fillers* const* allow_skips(const Target& target, const Script& script, Cells<Score>* row, Arena& arena) {
  Fillers** const by_tile = arena.filled<Fillers*>(target.tiles, nullptr);
  if (script.skip_cost == INFINITY) return by_tile;
  Fillers* const room = arena.take<Fillers>(target.tiles);
  for (Index i = 0, tile_before = 0; i <= target.length; ++i) {
    if (script.pauses[i] != kFiller) continue;
    const Index tile = i / kLanes, lane = i % kLanes;
    if (!by_tile[tile])
      by_tile[tile] = new (room + tile) Fillers{Score::zero().log, Score::zero().log, broadcast(tile_before)};
    by_tile[tile]->toll[lane] = toll_at(script, i);
    by_tile[tile]->minus_toll[lane] = row[tile].blank.log[lane] = -toll_at(script, i);
    tile_before = tile;
  }
  return by_tile;
}

// Writes the states, from the last frame back. A skip has no room in the two bits of a `Traced`, so this keeps the
// scores of each frame of a block, and looks for the best way into a state among those.
class TextTracer {
 public:
  // The sweep has reached the end. The path is one that could go on into the last filler.
  TextTracer(const TextSweep& sweep, const Script& script, Arena& arena)
      : sweep_(sweep), script_(script), scratch_(arena.rest()),
        state_(best_before(2 * sweep.target.length, sweep.row, sweep.target.all_tiles())) {}

  Span wanted() const { return {state_ / 2 / kLanes, state_ / 2 / kLanes + 1}; }

  Span operator()(Index, Span tiles) {
    const Span frames = sweep_.emissions.frames();
    Arena arena(scratch_);
    Cells<Score>* const rows = arena.take<Cells<Score>>((kBlock + 1) * tiles.size());  // before each frame
    std::copy_n(sweep_.row + tiles.begin, tiles.size(), rows);
    sweep_.move(tiles, [&](Index tile, Index frame, const Cells<Score>& cells) {
      rows[(frame + 1) * tiles.size() + tile - tiles.begin] = cells;
    });
    for (Index frame = frames.size() - 1; frame >= 0; --frame) {
      script_.states[frames.begin + frame] = state_;
      state_ = best_before(state_, rows + frame * tiles.size(), tiles);
    }
    return wanted();
  }

 private:
  // `row` holds `tiles` as they were a frame earlier. Of equal ways the shortest wins, so a tie stays in its state.
  Index best_before(Index state, const Cells<Score>* row, Span tiles) const {
    const Index position = state / 2, lowest = tiles.begin * kLanes;
    Index best = state;
    Real best_score = -kInfinity;
    const auto consider = [&](Index from, Real cost) {
      const Cells<Score>& cells = row[from / 2 / kLanes - tiles.begin];
      const Real score = (from % 2 ? cells.label : cells.blank).log[from / 2 % kLanes] - cost;
      if (score > best_score) best = from, best_score = score;
    };
    const bool is_label = state % 2;
    const bool is_repeat = is_label && sweep_.target.repeats[position / kLanes][position % kLanes];
    if (is_label) consider(state, 0);
    consider(2 * position, 0);
    if (position > lowest && !is_repeat) consider(2 * position - 1, 0);
    if (!sweep_.may_skip() || script_.pauses[position] != kFiller) return best;
    for (Index from = position - 1; from > lowest; --from)
      if (script_.pauses[from] == kFiller) consider(2 * from - 1, toll_at(script_, position - from));
    return best;
  }

  const TextSweep& sweep_;
  const Script& script_;
  const Workspace scratch_;
  Index state_;
};

// Without skips, the item needs its `min_frames`. Its logits may hold neither NaN nor +infinity.
inline Status text_path(const Job& job, const Item& item, const Script& script) {
  Arena arena(thread_workspace());
  const Target target(job, item, arena);
  TextEmissions emissions(job, item, target, script, arena);
  Cells<Score>* const row = arena.take<Cells<Score>>(target.tiles);
  start_row<kAlpha>(row, target);
  const Fillers* const* const fillers = allow_skips(target, script, row, arena);
  const TextSweep sweep{job, target, emissions, row, fillers, arena.filled(target.blocks, TextSweep::kNotSwept)};
  Checkpoints checkpoints(sweep, {0, target.blocks}, target.all_tiles(), true, arena);
  checkpoints.record([&](Index block) { emissions.read(block); });
  TextTracer tracer(sweep, script, arena);
  checkpoints.unwind(tracer.wanted(), tracer);
  return kDone;
}

}  // namespace ctcfast::CTCFAST_BUILD
