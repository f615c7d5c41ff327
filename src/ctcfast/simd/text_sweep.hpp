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
  void read(Index block) {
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

  // A tile's scores, by frame.
  struct OfTile {
    Score pauses[kBlock], labels[kBlock];
  };

  CTCFAST_INLINE void spread(Index tile, OfTile& scores) const {
    for_each_strip(frames(), [&](int index, Span) CTCFAST_INLINE_LAMBDA {
      spread(index, pause_of_ + tile * kLanes, scores.pauses);
      spread(index, target_.column_of + tile * kLanes, scores.labels);
    });
  }

 private:
  Vec given(int row, Span strip) const {
    Vec scores{};
    for (int i = 0; i < strip.size(); ++i) scores[i] = script_.scores[row * target_.frames + strip.begin + i];
    return scores;
  }

  CTCFAST_INLINE void spread(int strip, const std::int32_t* column_of, Score* by_frame) const {
    const Vec* const columns = table_ + strip * count_;
    transpose([&](int i) CTCFAST_INLINE_LAMBDA { return columns[column_of[i]]; },
              [&](int i, Vec row) CTCFAST_INLINE_LAMBDA { by_frame[strip * kLanes + i] = {row}; });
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
  Vec tile_before;       // of the last filler in an earlier tile, in every lane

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
    const Index source = move(tiles, [](Index, Index, const Cells<Score>&) {});
    Index& noted = skipped_from[emissions.frames().begin / kBlock];
    if (noted == kNotSwept) noted = source;  // a replay sees only part of the row
  }

  // As `sweep_block`. Returns the lowest tile from which a skip may have won.
  template <class Visit>
  Index move(Span tiles, Visit visit) const {
    TextEmissions::OfTile room[kGroupOf<Score>];
    Vec skipping[kBlock], source = broadcast(target.tiles);
    for (Vec& best : skipping) best = Score::zero().log;

    const auto spread = [&](Index tile, int slot) CTCFAST_INLINE_LAMBDA {
      emissions.spread(tile, room[slot]);
      return room + slot;
    };
    const auto step = [&](Index tile, Index frame, Cells<Score>& cells, auto& links, Mask repeat, Vec& skipping,
                          const TextEmissions::OfTile* scores) CTCFAST_INLINE_LAMBDA {
      if (const Fillers* const here = fillers[tile]) {
        const Vec arrivals = here->arrivals(previous(cells.label, links.edge).log, skipping);
        source = min(source, select(arrivals > cells.blank.log, here->tile_before, source));
        cells.blank = cells.blank + Score{arrivals};
      }
      advance(cells, links, repeat, scores->pauses[frame], scores->labels[frame]);
      visit(tile, frame, cells);
    };
    const Index frames = emissions.frames().size();
    sweep_tiles<kGroupOf<Score>>(tiles, frames, tile_sweep<kAlpha>(row, target.repeats, skipping, spread, step));
    return -lane_max(-source);
  }
};

}  // namespace ctcfast::CTCFAST_BUILD
