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
// Those cells have the same bits however they were reached. sweep.hpp shows what a `Sweep` has to offer.
template <class Sweep>
class Checkpoints {
 public:
  // `goal` is the tiles that are wanted after the last block. Without `save` there is no unwinding.
  Checkpoints(const Sweep& sweep, Span blocks, Span goal, bool save, Arena& arena)
      : sweep_(sweep), blocks_(blocks), goal_(goal) {
    if (!save || !blocks.size()) return;
    Index widest = 0, all = 0;
    for (Index step = 0; step < blocks.size(); ++step) {
      const Index size = tiles(step).size();
      widest = max(widest, size), all += size;
    }
    // Recomputing takes less time than the system takes to clear new memory, unless a row or a frame is wide.
    const Index most = sweep.job.budget / Index(sizeof(Tile));
    const Index wanted = sweep.job.classes > kFewClasses ? most : std::clamp(kFewSlots * widest, most / 8, most);
    room_ = min(all, max(2 * widest, wanted));
    saved_ = arena.take<Tile>(room_);
    starts_ = arena.take<Index>(blocks.size() + 1);
    starts_[0] = 0;
  }

  // prepare(block) makes a block's emissions current.
  template <class Prepare>
  void record(Prepare prepare) {
    record(prepare, [](Index, Span) { return true; });
  }

  // review(block, tiles) follows each move. It may narrow the sweep's later bands, and tells whether to go on.
  // The result is whether it always did.
  template <class Prepare, class Review>
  bool record(Prepare prepare, Review review) {
    stride_ = 1, slots_ = 0;
    for (Index step = 0; step < blocks_.size(); ++step) {
      throw_if_stopped(sweep_.job);
      const Index block = nth<kDirection>(blocks_, step);
      const Span tiles = this->tiles(step);
      if (saved_) save_if_due(step, tiles);
      prepare(block);
      sweep_.move(tiles);
      if (!review(block, tiles)) return false;
    }
    return true;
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
  static constexpr Index kFewSlots = 48, kFewClasses = 200;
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

  // How wide the rows will be isn't known. So whenever the room runs out, every other one goes.
  void save_if_due(Index step, Span tiles) {
    while (step == slots_ * stride_ && starts_[slots_] + tiles.size() > room_) {
      const Index before = slots_;
      stride_ *= 2, slots_ = 0;
      for (Index slot = 0; slot < before; slot += 2) append(saved_ + starts_[slot], starts_[slot + 1] - starts_[slot]);
    }
    if (step == slots_ * stride_) append(sweep_.row + tiles.begin, tiles.size());
  }

  void append(const Tile* tiles, Index count) {
    Tile* const slot = saved_ + starts_[slots_];
    for (Index i = 0; i < count; ++i) slot[i] = tiles[i];
    starts_[slots_ + 1] = starts_[slots_] + count;
    ++slots_;
  }

  void restore(Index slot, Span window) {
    const Span tiles = this->tiles(slot * stride_);
    const Tile* saved = saved_ + starts_[slot];
    for (Index tile = window.begin; tile < window.end; ++tile)
      sweep_.row[tile] = tiles.contains(tile) ? saved[tile - tiles.begin] : Tile::zero();
  }

  const Sweep sweep_;
  const Span blocks_, goal_;
  Index room_ = 0, stride_ = 1, slots_ = 0;
  Tile* saved_ = nullptr;    // the slots, end to end
  Index* starts_ = nullptr;  // by slot, and for the end
};

}  // namespace ctcfast::CTCFAST_BUILD
