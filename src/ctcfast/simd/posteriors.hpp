// Posteriors from alpha and beta, a block at a time.
#pragma once

#include "lattice.hpp"

namespace ctcfast::CTCFAST_BUILD {

class Posteriors {
 public:
  Posteriors(const Target& target, Arena& arena)
      : target_(target), pitch_(target.columns), tiles_(arena.take<Tile>(target.tiles)),
        columns_(arena.take<Vec>(kStrips * pitch_)) {}

  // Takes alpha forward and beta back over the current block, and keeps each column's posterior in each frame.
  void compute(Cells<Scaled>* alpha, Cells<Scaled>* beta, Span tiles, const Emissions<Scaled>& emissions,
               Real total_exponent, const Prefetcher prefetch) {
    if (emissions.as_rows()) {
      const auto look_up = [&](Index tile, int) { return emissions.lookup(tile); };
      return compute(alpha, beta, tiles, emissions, total_exponent, prefetch, look_up);
    }
    const auto spread = [stored = tiles_, tiles](Index tile, int) { return stored[tile - tiles.begin].p_label; };
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) emissions.spread(tile, spread(tile, 0));
    compute(alpha, beta, tiles, emissions, total_exponent, prefetch, spread);
  }

  // By column. Lanes past the last frame are 0.
  Vec* strip(int index) const { return columns_ + index * pitch_; }

 private:
  struct Tile {
    Scaled p_label[kBlock];
    Cells<Scaled> alpha[kBlock];
    Vec label[kBlock];
  };

  template <class Spread>
  void compute(Cells<Scaled>* alpha, Cells<Scaled>* beta, Span tiles, const Emissions<Scaled>& emissions,
               Real total_exponent, const Prefetcher prefetch, Spread spread) {
    Tile* const stored = tiles_;
    const Index first = tiles.begin;
    const Vec reference = broadcast(total_exponent);
    Vec blank[kBlock] = {};
    sweep_block<kAlpha>(alpha, tiles, target_, emissions, spread,
                        [=](Index tile, Index frame, const Cells<Scaled>& alpha) CTCFAST_INLINE_LAMBDA {
                          stored[tile - first].alpha[frame] = alpha;
                        });
    sweep_block<kBeta>(beta, tiles, target_, emissions, spread,
                       [=, &blank](Index tile, Index frame, const Cells<Scaled>& beta) CTCFAST_INLINE_LAMBDA {
                         prefetch(tile, frame);
                         Tile& here = stored[tile - first];
                         blank[frame] += (here.alpha[frame].blank * beta.blank).over(reference);
                         here.label[frame] = (here.alpha[frame].label * beta.label).over(reference);
                       });
    for_each_strip(emissions.frames(),
                   [&](int index, Span strip) { add_by_column(index, strip.size(), tiles, blank); });
  }

  // With frames along the lanes, adding a label to its class's column is one vector addition.
  void add_by_column(int index, Index frames, Span tiles, const Vec* blank) {
    Vec* const columns = strip(index);
    const Index count = target_.columns;
    for (Index k = 0; k < count; ++k) columns[k] = Vec{};

    Vec sum{};
    transpose([&](int i) CTCFAST_INLINE_LAMBDA { return blank[index * kLanes + i]; },
              [&](int, Vec position) CTCFAST_INLINE_LAMBDA { sum += position; });
    columns[0] = sum;
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      Vec* label = tiles_[tile - tiles.begin].label + index * kLanes;
      for (Index i = frames; i < kLanes; ++i) label[i] = Vec{};
      const std::int32_t* column_of = target_.column_of + tile * kLanes;
      Vec tile_sum{};
      transpose([&](int i) CTCFAST_INLINE_LAMBDA { return label[i]; },
                [&](int i, Vec position) CTCFAST_INLINE_LAMBDA {
                  columns[column_of[i]] += position;
                  tile_sum += position;
                });
      sum += tile_sum;
    }
    // Each frame is divided by its own sum: the rounding errors of alpha and beta drift, and this cancels the drift.
    const Vec inverse = sum > 0 ? 1 / sum : Vec{};
    for (Index k = 0; k < count; ++k) columns[k] *= inverse;
  }

  const Target& target_;
  const Index pitch_;
  Tile* const tiles_;
  Vec* const columns_;  // (strips, columns)
};

}  // namespace ctcfast::CTCFAST_BUILD
