// Posteriors from alpha and beta, a block at a time.
#pragma once

#include "lattice.hpp"

namespace ctcfast::CTCFAST_BUILD {

// Each frame is divided by its own sum: the rounding errors of alpha and beta drift, and this cancels the drift.
inline void normalise_columns(Vec* columns, Index count, Vec sum) {
  const Vec inverse = sum > 0 ? 1 / sum : Vec{};
  for (Index k = 0; k < count; ++k) columns[k] *= inverse;
}

class Posteriors {
 public:
  Posteriors(const Target& target, const Emissions<Scaled>& emissions, Real total_exponent, Arena& arena)
      : target_(target), emissions_(emissions), total_exponent_(total_exponent),
        tiles_(arena.take<Tile>(target.tiles)), columns_(arena.take<Vec>(kStrips * target.columns)) {}

  void start_block() {
    for (Index k = 0, count = kStrips * target_.columns; k < count; ++k) columns_[k] = Vec{};
    for (Vec& sum : sums_) sum = Vec{};
  }

  // Takes alpha forward and beta back over these tiles of the current block, and adds their products to the columns.
  void add(Cells<Scaled>* alpha, Cells<Scaled>* beta, Span tiles, const Prefetcher prefetch) {
    const Emissions<Scaled>& emissions = emissions_;
    if (emissions.as_rows())
      return add(alpha, beta, tiles, prefetch, [&](Index tile, int) { return emissions.lookup(tile); });
    const auto spread = [stored = tiles_, tiles](Index tile, int) { return stored[tile - tiles.begin].p_label; };
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) emissions.spread(tile, spread(tile, 0));
    add(alpha, beta, tiles, prefetch, spread);
  }

  // Each column's posterior over a strip, once all tiles are added. Lanes past the last frame are 0.
  const Vec* finish_strip(int index) {
    normalise_columns(strip(index), target_.columns, sums_[index]);
    return strip(index);
  }

 private:
  struct Tile {
    Scaled p_label[kBlock];
    Cells<Scaled> alpha[kBlock];
    Vec label[kBlock];
  };

  Vec* strip(int index) const { return columns_ + index * target_.columns; }

  template <class Spread>
  void add(Cells<Scaled>* alpha, Cells<Scaled>* beta, Span tiles, const Prefetcher prefetch, Spread spread) {
    Tile* const stored = tiles_;
    const Index first = tiles.begin;
    const Vec reference = broadcast(total_exponent_);
    Vec blank[kBlock];
    unroll<kBlock>([&](int frame) CTCFAST_INLINE_LAMBDA { blank[frame] = Vec{}; });
    sweep_block<kAlpha>(alpha, tiles, target_, emissions_, spread,
                        [=](Index tile, Index frame, const Cells<Scaled>& alpha) CTCFAST_INLINE_LAMBDA {
                          stored[tile - first].alpha[frame] = alpha;
                        });
    sweep_block<kBeta>(beta, tiles, target_, emissions_, spread,
                       [=, &blank](Index tile, Index frame, const Cells<Scaled>& beta) CTCFAST_INLINE_LAMBDA {
                         prefetch(tile, frame);
                         Tile& here = stored[tile - first];
                         blank[frame] += (here.alpha[frame].blank * beta.blank).over(reference);
                         here.label[frame] = (here.alpha[frame].label * beta.label).over(reference);
                       });
    for_each_strip(emissions_.frames(),
                   [&](int index, Span strip) { add_by_column(index, strip.size(), tiles, blank); });
  }

  // With frames along the lanes, adding a label to its class's column is one vector addition.
  void add_by_column(int index, Index frames, Span tiles, const Vec* blank) {
    Vec* const columns = strip(index);
    Vec sum{};
    transpose([&](int i) CTCFAST_INLINE_LAMBDA { return blank[index * kLanes + i]; },
              [&](int, Vec position) CTCFAST_INLINE_LAMBDA { sum += position; });
    columns[0] += sum;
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
    sums_[index] += sum;
  }

  const Target& target_;
  const Emissions<Scaled>& emissions_;
  const Real total_exponent_;
  Tile* const tiles_;
  Vec* const columns_;  // (strips, columns)
  Vec sums_[kStrips];
};

}  // namespace ctcfast::CTCFAST_BUILD
