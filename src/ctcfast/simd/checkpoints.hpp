// A sweep that can be played backwards in bounded memory.
#pragma once

#include "lattice.hpp"

namespace ctcfast::CTCFAST_BUILD {

struct Stopped {};

inline void throw_if_stopped(const Job& job) {
  if (__atomic_load_n(&job.stop, __ATOMIC_RELAXED)) throw Stopped();
}

// `record` runs a sweep over some blocks and saves the row before each, or before every few if the budget is short.
// `unwind` then visits the blocks last to first, with the row as it stood before each. It recomputes what wasn't
// saved, with checkpoints of its own, and only for the tiles that can reach those that the visitor still wants.
// sweep.hpp shows what a `Sweep` has to offer.
template <class Sweep>
class Checkpoints {
 public:
  // `goal` is the tiles that are wanted after the last block. Without `save` there is no unwinding.
  Checkpoints(const Sweep& sweep, Span blocks, Span goal, bool save, Arena& arena)
      : sweep_(sweep), blocks_(blocks), goal_(goal) {
    if (!save || !blocks.size()) return;
    for (Index step = 0; step < blocks.size(); ++step) pitch_ = max(pitch_, tiles(step).size());
    stride_ = ceil_div(blocks.size(), max(2, sweep.job.budget / (pitch_ * Index(sizeof(Tile)))));
    slots_ = ceil_div(blocks.size(), stride_);
    saved_ = arena.take<Tile>(slots_ * pitch_);
  }

  // prepare(block) makes a block's emissions current.
  template <class Prepare>
  void record(Prepare prepare) {
    record(prepare, [](Index, Span) { return true; });
  }

  // review(block, tiles) follows each move. It may narrow the sweep's later bands, and tells whether to go on.
  template <class Prepare, class Review>
  void record(Prepare prepare, Review review) {
    for (Index step = 0, slot = 0; step < blocks_.size(); ++step) {
      throw_if_stopped(sweep_.job);
      const Span tiles = this->tiles(step);
      if (slot < slots_ && step == slot * stride_) {
        Tile* saved = saved_ + slot++ * pitch_;
        for (Index tile = tiles.begin; tile < tiles.end; ++tile) saved[tile - tiles.begin] = sweep_.row[tile];
      }
      const Index block = nth<kDirection>(blocks_, step);
      prepare(block);
      sweep_.move(tiles);
      if (!review(block, tiles)) return;
    }
  }

  // visit(block, tiles) is given the tiles that can reach `wanted` in that block, and returns those of them that
  // it wants from before the block. The last of its answers is returned, and an empty one ends the unwinding.
  template <class Visit>
  Span unwind(Span wanted, Visit& visit) {
    for (Index slot = slots_ - 1; slot >= 0 && wanted.size(); --slot) {
      throw_if_stopped(sweep_.job);
      const Index step = slot * stride_, count = min(stride_, blocks_.size() - step);
      const Index block = nth<kDirection>(blocks_, step);
      const Span window = sweep_.reaching(wanted, blocks_of(step, count));
      restore(slot, window);
      if (count == 1) {
        sweep_.emissions.read(block);
        wanted = visit(block, window & sweep_.band(block));
      } else {
        Arena arena;
        Checkpoints finer(sweep_, blocks_of(step, count), wanted, true, arena);
        finer.record([&](Index block) { sweep_.emissions.read(block); });
        wanted = finer.unwind(wanted, visit);
      }
    }
    return wanted;
  }

  Span blocks() const { return blocks_; }

 private:
  static constexpr Direction kDirection = Sweep::kDirection;
  using Tile = std::remove_pointer_t<decltype(Sweep::row)>;

  // The blocks that the sweep takes from a step on.
  Span blocks_of(Index step, Index count) const {
    const Index first = kDirection == kAlpha ? blocks_.begin + step : blocks_.end - step - count;
    return {first, first + count};
  }

  Span tiles(Index step) const {
    const Span blocks_left = blocks_of(step, blocks_.size() - step);
    return sweep_.reaching(goal_, blocks_left) & sweep_.band(nth<kDirection>(blocks_, step));
  }

  void restore(Index slot, Span window) {
    const Span tiles = this->tiles(slot * stride_);
    const Tile* saved = saved_ + slot * pitch_;
    for (Index tile = window.begin; tile < window.end; ++tile)
      sweep_.row[tile] = tiles.contains(tile) ? saved[tile - tiles.begin] : Tile::zero();
  }

  const Sweep sweep_;
  const Span blocks_, goal_;
  Index pitch_ = 1, stride_ = 1, slots_ = 0;
  Tile* saved_ = nullptr;  // (slots, pitch)
};

}  // namespace ctcfast::CTCFAST_BUILD
