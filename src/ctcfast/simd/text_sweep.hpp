// The best path's recursion over a text: pauses that take speech, and arcs that skip whole segments.
//
// Scores are relative to the filler's, which is therefore 0, and lie on a grid on which doubles add them exactly. So a
// filler's score changes only when a better path arrives, and a tie is a tie on every machine.
#pragma once

#include "best_path.hpp"

namespace ctcfast::CTCFAST_BUILD {

// 2^24 frames at the floor, in steps of 2^-16, take 50 bits. With a floor, a text has a path even past a masked class.
CTCFAST_INLINE Vec on_grid(Vec score) {
  constexpr Real kFloor = -1000, kRounder = 0x1.8p36;
  return max(score, broadcast(kFloor)) + kRounder - kRounder;
}

// The scores of a text's states, a block of frames at a time. The columns are the target's, and then the pauses.
class TextEmissions {
 public:
  TextEmissions(const Job& job, const Item& item, const Target& target, const Script& script, Arena& arena)
      : target_(target), script_(script), classes_(job, item, target, {0, target.blocks}, kTargetColumns, false, arena),
        count_(target.columns + kPauses), table_(arena.take<Vec>(kStrips * count_)),
        pause_of_(arena.filled<std::int32_t>(target.tiles * kLanes, target.columns + kInWord)) {
    for (Index i = 0; i <= target.length; ++i) pause_of_[i] = target.columns + script.pauses[i];
  }

  // Makes `block` the current block.
  void revisit(Index block) {
    classes_.read(block);
    for_each_strip(frames(), [&](int index, Span strip) {
      Vec* const columns = table_ + index * count_;
      const Vec filler = given(kFiller, strip), shift = classes_.shift(index) - filler;
      for (Index k = 0; k < target_.columns; ++k) columns[k] = on_grid(classes_.column(index, k).log + shift);
      for (int pause = 0; pause < kPauses; ++pause)
        columns[target_.columns + pause] = on_grid(given(pause, strip) - filler);
    });
  }

  Span frames() const { return classes_.frames(); }

  // Puts the scores of a tile's labels, or of its pauses, in `room` by frame.
  const Score* labels(Index tile, Score* room) const { return spread(target_.column_of + tile * kLanes, room); }
  const Score* pauses(Index tile, Score* room) const { return spread(pause_of_ + tile * kLanes, room); }

 private:
  Vec given(int row, Span strip) const {
    Vec scores{};
    for (int i = 0; i < strip.size(); ++i) scores[i] = script_.scores[row * target_.frames + strip.begin + i];
    return scores;
  }

  const Score* spread(const std::int32_t* column_of, Score* by_frame) const {
    for_each_strip(frames(), [&](int index, Span) CTCFAST_INLINE_LAMBDA {
      const Vec* const columns = table_ + index * count_;
      transpose([&](int i) CTCFAST_INLINE_LAMBDA { return columns[column_of[i]]; },
                [&](int i, Vec row) CTCFAST_INLINE_LAMBDA { by_frame[index * kLanes + i] = {row}; });
    });
    return by_frame;
  }

  const Target& target_;
  const Script& script_;
  Emissions<Score> classes_;
  const Index count_;
  Vec* const table_;              // (strips, count)
  std::int32_t* const pause_of_;  // by position, the column
};

// In each lane, the highest of the lanes below it.
CTCFAST_INLINE Vec highest_below(Vec x) {
  const Vec nothing = Score::zero().log;
  x = window<kLanes - 1>(nothing, x);
  unroll<4>([&](auto doubling) CTCFAST_INLINE_LAMBDA {
    constexpr int kStep = 1 << decltype(doubling)::value;
    if constexpr (kStep < kLanes - 1) x = max(x, window<kLanes - kStep>(nothing, x));
  });
  return x;
}

// A path that ends a segment may skip to any later filler. That costs the difference between the two fillers' tolls,
// so a running maximum over the positions takes all such arcs at once.
struct Fillers {
  Vec toll, minus_toll;  // both are -infinity in a lane that has no filler
  Index tile_before;     // of the last filler in an earlier tile

  // `ended` is what the labels hand on to the pauses. `skipping` carries the running maximum from tile to tile.
  CTCFAST_INLINE Vec arrivals(Vec ended, Vec& skipping) const {
    const Vec leaving = ended + toll, passing = max(highest_below(leaving), skipping);
    const Vec all = max(passing, leaving);
    skipping = shuffle(all, all, [](int) { return kLanes - 1; });
    return passing + minus_toll;
  }
};

// As `Sweep`, for a text.
struct TextSweep {
  static constexpr Direction kDirection = kAlpha;
  static constexpr Index kNotSwept = -1;

  const Job& job;
  const Target& target;
  TextEmissions& emissions;
  Cells<Score>* row;
  const Fillers* const* fillers;  // by tile: null if it has none, or if nothing may be skipped
  Index* skipped_from;            // by block: no skip that won started below this tile

  bool may_skip() const { return fillers[0]; }

  Span band(Index block) const { return may_skip() ? target.all_tiles() : target.band(block); }

  // Skips win around the tiles that the speech has got to and beyond them, but seldom behind. So this stays narrow.
  Span reaching(Span goal, Span blocks) const {
    for (Index block = blocks.end - 1; block >= blocks.begin && goal.begin > 0; --block)
      goal.begin = min(goal.begin, skipped_from[block]) - kStrips;
    return goal & target.all_tiles();
  }

  void move(Span tiles) const {
    const Index source = move<kGroupOf<Score>>(tiles, [](Index, Index, const Cells<Score>&) {});
    Index& noted = skipped_from[emissions.frames().begin / kBlock];
    if (noted == kNotSwept) noted = source;  // a replay sees only part of the row
  }

  // As `sweep_block`. Returns the lowest tile from which a skip may have won.
  template <int kGroup, class Visit>
  Index move(Span tiles, Visit visit) const {
    const Index frames = emissions.frames().size();
    Index source = target.tiles;
    Score edges[kBlock], room[2][kGroup][kBlock];
    Vec skipping[kBlock];
    for (int frame = 0; frame < kBlock; ++frame) edges[frame] = Score::zero(), skipping[frame] = Score::zero().log;

    const auto move_group = [&](Index first, auto size) CTCFAST_INLINE_LAMBDA {
      constexpr int kSize = decltype(size)::value;
      const Score *p_pause[kSize], *p_label[kSize];
      Cells<Score> cells[kSize];
      Mask repeat[kSize], won{};
      unroll<kSize>([&](int slot) CTCFAST_INLINE_LAMBDA {
        p_pause[slot] = emissions.pauses(first + slot, room[0][slot]);
        p_label[slot] = emissions.labels(first + slot, room[1][slot]);
      });
      unroll<kSize>([&](int slot) CTCFAST_INLINE_LAMBDA {
        cells[slot] = row[first + slot];
        repeat[slot] = target.repeats[first + slot];
      });
      for (Index frame = 0; frame < frames; ++frame) {
        AlongLanes<kAlpha, Score> links{edges[frame]};
        unroll<kSize>([&](int slot) CTCFAST_INLINE_LAMBDA {
          Cells<Score>& tile = cells[slot];
          if (const Fillers* const here = fillers[first + slot]) {
            const Vec arrivals = here->arrivals(previous(tile.label, links.edge).log, skipping[frame]);
            won |= arrivals > tile.blank.log;
            tile.blank = tile.blank + Score{arrivals};
          }
          advance(tile, links, repeat[slot], p_pause[slot][frame], p_label[slot][frame]);
          visit(first + slot, frame, tile);
        });
        edges[frame] = links.edge;
      }
      unroll<kSize>([&](int slot) CTCFAST_INLINE_LAMBDA { row[first + slot] = cells[slot]; });
      if (!any(won)) return;
      for (Index tile = first; tile < first + kSize; ++tile)
        if (fillers[tile]) source = min(source, fillers[tile]->tile_before);
    };

    Index tile = tiles.begin;
    for (; tile + kGroup <= tiles.end; tile += kGroup) move_group(tile, std::integral_constant<int, kGroup>());
    for (; tile < tiles.end; ++tile) move_group(tile, std::integral_constant<int, 1>());
    return source;
  }
};

}  // namespace ctcfast::CTCFAST_BUILD
