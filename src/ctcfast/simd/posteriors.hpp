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
    if (!add_as_plain(alpha, beta, wanted, tiles, prefetch)) add_as_scaled(alpha, beta, tiles);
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
    Cells<Number> alpha[kBlock], beta[kBlock];
  };

  Vec* strip(int index) const { return columns_ + index * target_.columns; }

  // Calls body(spread), where that gives a tile's emissions as `sweep_tiles` wants them.
  template <class Number, class Body>
  static CTCFAST_INLINE void with_stored_spread(EmissionBlock<Number> block, Tile<Number>* stored, Span tiles, Body body) {
    if (block.layout.as_rows()) return body([&](Index tile, int) { return block.lookup(tile); });
    const auto spread = [=](Index tile, int) { return stored[tile - tiles.begin].p_label; };
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) block.spread(tile, spread(tile, 0));
    body(spread);
  }

  void add_as_scaled(Cells<Scaled>* alpha, Cells<Scaled>* beta, Span tiles) {
    Tile<Scaled>* const stored = scaled_tiles_;
    const Index first = tiles.begin;
    with_stored_spread(emissions_.block(), stored, tiles, [&](auto spread) {
      sweep_block<kAlpha>(alpha, tiles, target_, emissions_, spread,
                          [=](Index tile, Index frame, const Cells<Scaled>& alpha) CTCFAST_INLINE_LAMBDA {
                            stored[tile - first].alpha[frame] = alpha;
                          });
      sweep_block<kBeta>(beta, tiles, target_, emissions_, spread,
                         [=](Index tile, Index frame, const Cells<Scaled>& beta) CTCFAST_INLINE_LAMBDA {
                           stored[tile - first].beta[frame] = beta;
                         });
    });
    const Vec reference = broadcast(total_exponent_);
    add_by_column(stored, tiles, 1, [=](Scaled a, Scaled b) CTCFAST_INLINE_LAMBDA { return (a * b).over(reference); });
  }

  // Tells whether plain numbers had the range for it. If not, nothing that matters has changed.
  bool add_as_plain(Cells<Scaled>* alpha, Cells<Scaled>* beta, Direction wanted, Span tiles, const Prefetcher prefetch) {
    if (emissions_.delay() || !plain_.are_exact()) return false;
    if (tiles.end == target_.tiles) clear_past_end(alpha[tiles.end - 1]);
    if (!tilt_.fit(alpha, beta, tiles, total_exponent_)) return false;
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      plain_alpha_[tile] = in_units(alpha[tile], tilt_.units(kAlpha, tile));
      plain_beta_[tile] = in_units(beta[tile], tilt_.units(kBeta, tile));
    }

    Tile<Plain>* const stored = plain_tiles_;
    const Index first = tiles.begin, frames = emissions_.frames().size();
    const Vec factor = tilt_.factor();
    const EmissionBlock<Plain>::Blank blanks(plain_.block());
    const auto forward = [=](Index tile, Index frame, Cells<Plain>& alpha, auto& links, Mask repeat, Plain p_blank,
                             const auto& p_label) CTCFAST_INLINE_LAMBDA {
      BetweenUnits between{links, factor};
      advance(alpha, between, repeat, p_blank, p_label[frame]);
      stored[tile - first].alpha[frame] = alpha;
    };
    const auto back = [=](Index tile, Index frame, Cells<Plain>& beta, auto& links, Mask repeat, Plain p_blank,
                          const auto& p_label) CTCFAST_INLINE_LAMBDA {
      BetweenUnits between{links, factor};
      prefetch(tile, frame);
      stored[tile - first].beta[frame] = beta;
      retreat(beta, between, repeat, p_blank, p_label[frame]);
    };
    with_stored_spread(plain_.block(), stored, tiles, [&](auto spread) CTCFAST_INLINE_LAMBDA {
      sweep_tiles<kGroupOf<Plain> / 2>(tiles, frames,
                                       tile_sweep<kAlpha>(plain_alpha_, target_.repeats, blanks, spread, forward),
                                       tile_sweep<kBeta>(plain_beta_, target_.repeats, blanks, spread, back));
    });
    if (has_overflowed(plain_alpha_, tiles) || has_overflowed(plain_beta_, tiles)) return false;
    const auto [row, moved] = wanted == kAlpha ? std::pair(alpha, plain_alpha_) : std::pair(beta, plain_beta_);
    for (Index tile = tiles.begin; tile < tiles.end; ++tile)
      row[tile] = with_exponents(moved[tile], tilt_.units(wanted, tile));
    const auto product = [](Plain a, Plain b) CTCFAST_INLINE_LAMBDA { return a.value * b.value; };
    add_by_column(stored, tiles, std::ldexp(Real(1), -Tilt::kSpare), product);
    return true;
  }

  // Alpha runs on into the lanes past the last blank, where it means nothing and may be the highest of all.
  void clear_past_end(Cells<Scaled>& alpha) const {
    const Real last = target_.length % kLanes;
    alpha.blank = select(lane_numbers() > last, Scaled::zero(), alpha.blank);
    alpha.label = select(lane_numbers() >= last, Scaled::zero(), alpha.label);
  }

  // With frames along the lanes, adding a label to its class's column is one vector addition.
  // product(alpha, beta) times `unit` is a cell's share of the total.
  template <class Number, class Product>
  void add_by_column(Tile<Number>* stored, Span tiles, Real unit, Product product) {
    const Index frames = emissions_.frames().size(), count = tiles.size();
    for (Index frame = frames; frame % kLanes; ++frame)
      for (Index n = 0; n < count; ++n) stored[n].alpha[frame] = stored[n].beta[frame] = Cells<Number>::zero();
    const Vec units = broadcast(unit);
    for (int index = 0, first = 0; first < frames; ++index, first += kLanes) {
      Vec* const columns = strip(index);
      Vec blanks[kLanes] = {};
      for (Index n = 0; n < count; ++n)
        unroll<kLanes>([&](int i) CTCFAST_INLINE_LAMBDA {
          blanks[i] += product(stored[n].alpha[first + i].blank, stored[n].beta[first + i].blank);
        });
      Vec sum = fold_rows([&](int i) CTCFAST_INLINE_LAMBDA { return blanks[i]; }, [](Vec a, Vec b) { return a + b; });
      columns[0] += sum * units;
      for (Index n = 0; n < count; ++n) {
        const Cells<Number>*const alpha = stored[n].alpha + first, *const beta = stored[n].beta + first;
        const std::int32_t* column_of = target_.column_of + (tiles.begin + n) * kLanes;
        Vec tile_sum{};
        transpose([&](int i) CTCFAST_INLINE_LAMBDA { return product(alpha[i].label, beta[i].label); },
                  [&](int i, Vec position) CTCFAST_INLINE_LAMBDA {
                    columns[column_of[i]] = multiply_add(position, units, columns[column_of[i]]);
                    tile_sum += position;
                  });
        sum += tile_sum;
      }
      sums_[index] += sum * units;
    }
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
