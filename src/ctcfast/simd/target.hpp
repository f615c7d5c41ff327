// One item's target, laid out for the lattice.
#pragma once

#include "arena.hpp"
#include "rows.hpp"

namespace ctcfast::CTCFAST_BUILD {

// Position i of the lattice holds label i and the blank before it; position L holds the last blank.
// A tile is kLanes positions. A column is one of the target's distinct classes, and column 0 is the blank.
struct Target {
  Index length, frames, tiles, blocks;
  Index columns = 1;
  std::int32_t* class_of;   // by column
  std::int32_t* column_of;  // by position
  std::int32_t* label_of;   // by position
  Mask* repeats;            // by tile: whether each label is the same as the one before it

  Target(const Job& job, const Item& item, Arena& arena)
      : length(item.length), frames(item.frames), tiles(length / kLanes + 1), blocks(ceil_div(frames, kBlock)) {
    class_of = arena.take<std::int32_t>(min(job.classes, length + 1));
    column_of = arena.take<std::int32_t>(tiles * kLanes);
    label_of = arena.take<std::int32_t>(tiles * kLanes);
    repeats = arena.filled(tiles, Mask{});
    std::int32_t* column_of_class = arena.filled<std::int32_t>(job.classes, 0);
    class_of[0] = job.blank;
    for (Index i = 0; i < length; ++i) {
      const std::int32_t label = label_of[i] = item.labels[i];
      if (!column_of_class[label]) {
        class_of[columns] = label;
        column_of_class[label] = columns++;
      }
      column_of[i] = column_of_class[label];
      if (item.repeats[i]) repeats[i / kLanes][i % kLanes] = -1;
    }
    // Beta is zero past the last label, so any emission will do there.
    for (Index i = length; i < tiles * kLanes; ++i) column_of[i] = 0, label_of[i] = job.blank;
  }

  Span all_tiles() const { return {0, tiles}; }

  // The tiles that a whole path can visit during a block, since it gains at most one position a frame.
  Span band(Index block) const {
    const Index frames_left = frames - block * kBlock;
    return Span{(length - 1 - frames_left) / kLanes, (block + 1) * kStrips} & all_tiles();
  }
};

}  // namespace ctcfast::CTCFAST_BUILD
