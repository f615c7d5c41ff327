// Posteriors from alpha and beta, a block at a time.
#pragma once

#include "tilt.hpp"

namespace ctcfast::CTCFAST_BUILD {

// Each frame is divided by its own sum: the rounding errors of alpha and beta drift, and this cancels the drift.
inline void normalise_columns(Vec* columns, Index count, Vec sum) {
  const Vec inverse = sum > 0 ? 1 / sum : Vec{};
  for (Index k = 0; k < count; ++k) columns[k] *= inverse;
}

class Posteriors {
 public:
  Posteriors(const Target& target, const Emissions<Scaled>& emissions, const PlainEmissions& plain, Real total_exponent,
             Arena& arena)
      : target_(target), emissions_(emissions), plain_(plain), total_exponent_(total_exponent),
        scaled_tiles_(arena.take<Tile<Scaled>>(target.tiles)), plain_tiles_(arena.take<Tile<Plain>>(target.tiles)),
        plain_alpha_(arena.take<Cells<Plain>>(target.tiles)), plain_beta_(arena.take<Cells<Plain>>(target.tiles)),
        columns_(arena.take<Vec>(kStrips * target.columns)) {}

  void start_block() {
    for (Index k = 0, count = kStrips * target_.columns; k < count; ++k) columns_[k] = Vec{};
    for (Vec& sum : sums_) sum = Vec{};
  }

  // Takes alpha forward and beta back over these tiles of the current block, and adds their products to the columns.
  // Only the row that is `wanted` is sure to have moved.
  void add(Cells<Scaled>* alpha, Cells<Scaled>* beta, Direction wanted, Span tiles, const Prefetcher prefetch) {
    if (!add_as_plain(alpha, beta, wanted, tiles, prefetch)) add_as_scaled(alpha, beta, tiles, prefetch);
  }

  // Each column's posterior over a strip, once all tiles are added. Lanes past the last frame are 0.
  const Vec* finish_strip(int index) {
    normalise_columns(strip(index), target_.columns, sums_[index]);
    return strip(index);
  }

 private:
  // By frame.
  template <class Number>
  struct Tile {
    Number p_label[kBlock];
    Cells<Number> alpha[kBlock];
    Vec label[kBlock];  // the posteriors
  };

  Vec* strip(int index) const { return columns_ + index * target_.columns; }

  // Calls body(spread), where that gives a tile's emissions as `sweep_tiles` wants them.
  template <class Number, class Body>
  static CTCFAST_INLINE void with_spread(EmissionBlock<Number> block, Tile<Number>* stored, Span tiles, Body body) {
    if (block.layout.as_rows()) return body([&](Index tile, int) { return block.lookup(tile); });
    const auto spread = [=](Index tile, int) { return stored[tile - tiles.begin].p_label; };
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) block.spread(tile, spread(tile, 0));
    body(spread);
  }

  void add_as_scaled(Cells<Scaled>* alpha, Cells<Scaled>* beta, Span tiles, const Prefetcher prefetch) {
    Tile<Scaled>* const stored = scaled_tiles_;
    const Index first = tiles.begin;
    const Vec reference = broadcast(total_exponent_);
    Vec blank[kBlock];
    unroll<kBlock>([&](int frame) CTCFAST_INLINE_LAMBDA { blank[frame] = Vec{}; });
    with_spread(emissions_.block(), stored, tiles, [&](auto spread) {
      sweep_block<kAlpha>(alpha, tiles, target_, emissions_, spread,
                          [=](Index tile, Index frame, const Cells<Scaled>& alpha) CTCFAST_INLINE_LAMBDA {
                            stored[tile - first].alpha[frame] = alpha;
                          });
      sweep_block<kBeta>(beta, tiles, target_, emissions_, spread,
                         [=, &blank](Index tile, Index frame, const Cells<Scaled>& beta) CTCFAST_INLINE_LAMBDA {
                           prefetch(tile, frame);
                           Tile<Scaled>& here = stored[tile - first];
                           blank[frame] += (here.alpha[frame].blank * beta.blank).over(reference);
                           here.label[frame] = (here.alpha[frame].label * beta.label).over(reference);
                         });
    });
    add_by_column(stored, tiles, blank, 1);
  }

  // Tells whether plain numbers had the range for it. If not, nothing that matters has changed.
  bool add_as_plain(Cells<Scaled>* alpha, Cells<Scaled>* beta, Direction wanted, Span tiles, const Prefetcher prefetch) {
    if (emissions_.delay() || !plain_.are_exact()) return false;
    if (tiles.end == target_.tiles) clear_past_end(alpha[tiles.end - 1]);
    if (!tilt_.fit(alpha, beta, tiles, total_exponent_)) return false;
    to_plain<kAlpha>(alpha, plain_alpha_, tiles);
    to_plain<kBeta>(beta, plain_beta_, tiles);

    Tile<Plain>* const stored = plain_tiles_;
    const Index first = tiles.begin, frames = emissions_.frames().size();
    const Vec factor = tilt_.factor();
    const EmissionBlock<Plain>::Blank blanks(plain_.block());
    Vec blank[kBlock];
    unroll<kBlock>([&](int frame) CTCFAST_INLINE_LAMBDA { blank[frame] = Vec{}; });
    const auto forward = [=](Index tile, Index frame, Cells<Plain>& alpha, auto& links, Mask repeat, Plain p_blank,
                             const auto& p_label) CTCFAST_INLINE_LAMBDA {
      Tilt::Across<std::decay_t<decltype(links)>> across{links, factor};
      advance(alpha, across, repeat, p_blank, p_label[frame]);
      stored[tile - first].alpha[frame] = alpha;
    };
    const auto back = [=, &blank](Index tile, Index frame, Cells<Plain>& beta, auto& links, Mask repeat, Plain p_blank,
                                  const auto& p_label) CTCFAST_INLINE_LAMBDA {
      Tile<Plain>& here = stored[tile - first];
      blank[frame] = multiply_add(here.alpha[frame].blank.value, beta.blank.value, blank[frame]);
      here.label[frame] = here.alpha[frame].label.value * beta.label.value;
      Tilt::Across<std::decay_t<decltype(links)>> across{links, factor};
      retreat(beta, across, repeat, p_blank, p_label[frame], Unweighted());
    };
    prefetch.all(frames);
    with_spread(plain_.block(), stored, tiles, [&](auto spread) {
      sweep_tiles<kAlpha>(plain_alpha_, tiles, target_, frames, blanks, spread, forward);
      sweep_tiles<kBeta>(plain_beta_, tiles, target_, frames, blanks, spread, back);
    });
    if (has_overflowed(tiles)) return false;
    wanted == kAlpha ? to_scaled<kAlpha>(plain_alpha_, alpha, tiles) : to_scaled<kBeta>(plain_beta_, beta, tiles);
    add_by_column(stored, tiles, blank, std::ldexp(Real(1), -Tilt::kSpare));
    return true;
  }

  // Alpha runs on into the lanes past the last blank, where it means nothing and may be the highest of all.
  void clear_past_end(Cells<Scaled>& alpha) const {
    const Real last = target_.length % kLanes;
    alpha.blank = select(lane_numbers() > last, Scaled::zero(), alpha.blank);
    alpha.label = select(lane_numbers() >= last, Scaled::zero(), alpha.label);
  }

  template <Direction kDirection>
  void to_plain(const Cells<Scaled>* from, Cells<Plain>* to, Span tiles) const {
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      const Vec units = tilt_.units<kDirection>(tile);
      to[tile] = {{from[tile].blank.over(units)}, {from[tile].label.over(units)}};
    }
  }

  template <Direction kDirection>
  void to_scaled(const Cells<Plain>* from, Cells<Scaled>* to, Span tiles) const {
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      const Vec units = tilt_.units<kDirection>(tile);
      to[tile] = {with_exponent(from[tile].blank, units), with_exponent(from[tile].label, units)};
    }
  }

  // A cell that has overflowed stays infinite or NaN.
  bool has_overflowed(Span tiles) const {
    Vec sum{};
    for (Index tile = tiles.begin; tile < tiles.end; ++tile)
      sum += (plain_alpha_[tile].blank.value + plain_alpha_[tile].label.value) +
             (plain_beta_[tile].blank.value + plain_beta_[tile].label.value);
    return any(~(sum < kInfinity));
  }

  // With frames along the lanes, adding a label to its class's column is one vector addition.
  template <class Number>
  void add_by_column(Tile<Number>* stored, Span tiles, const Vec* blank, Real unit) {
    for_each_strip(emissions_.frames(), [&](int index, Span frames) {
      Vec* const columns = strip(index);
      Vec sum = fold_rows([&](int i) CTCFAST_INLINE_LAMBDA { return blank[index * kLanes + i]; },
                          [](Vec a, Vec b) { return a + b; });
      columns[0] += sum * unit;
      for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
        Vec* label = stored[tile - tiles.begin].label + index * kLanes;
        for (Index i = frames.size(); i < kLanes; ++i) label[i] = Vec{};
        const std::int32_t* column_of = target_.column_of + tile * kLanes;
        Vec tile_sum{};
        transpose([&](int i) CTCFAST_INLINE_LAMBDA { return label[i]; },
                  [&](int i, Vec position) CTCFAST_INLINE_LAMBDA {
                    columns[column_of[i]] = multiply_add(position, broadcast(unit), columns[column_of[i]]);
                    tile_sum += position;
                  });
        sum += tile_sum;
      }
      sums_[index] += sum * unit;
    });
  }

  const Target& target_;
  const Emissions<Scaled>& emissions_;
  const PlainEmissions& plain_;
  const Real total_exponent_;
  Tile<Scaled>* const scaled_tiles_;
  Tile<Plain>* const plain_tiles_;
  Cells<Plain>*const plain_alpha_, *const plain_beta_;
  Tilt tilt_;
  Vec* const columns_;  // (strips, columns)
  Vec sums_[kStrips];
};

}  // namespace ctcfast::CTCFAST_BUILD
