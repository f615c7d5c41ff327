// Posteriors from alpha and beta, a block at a time.
#pragma once

#include "crossing.hpp"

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
      : target_(target), emissions_(emissions), total_exponent_(total_exponent),
        plain_crossing_(target, plain, total_exponent, arena), stored_(arena.take<CrossedTile<Scaled>>(target.tiles)),
        columns_(arena.take<Vec>(kStrips * target.columns)) {}

  void start_block() {
    for (Index k = 0, count = kStrips * target_.columns; k < count; ++k) columns_[k] = Vec{};
    for (Vec& sum : sums_) sum = Vec{};
  }

  // Takes alpha forward and beta back over these tiles of the current block, and adds their products to the columns.
  // Only the row that is `wanted` is sure to have moved.
  void add(Cells<Scaled>* alpha, Cells<Scaled>* beta, Direction wanted, Span tiles, const Prefetcher& prefetch) {
    auto* const plain = reinterpret_cast<CrossedTile<Plain>*>(stored_);
    if (!emissions_.delay() && plain_crossing_.cross(alpha, beta, wanted, tiles, plain, prefetch)) {
      const auto product = [](Plain a, Plain b) CTCFAST_INLINE_LAMBDA { return a.value * b.value; };
      return add_by_column(plain, tiles, std::ldexp(Real(1), -Tilt::kSpare), product);
    }
    cross_scaled(target_, emissions_, alpha, beta, tiles, stored_, prefetch);
    const Vec reference = broadcast(total_exponent_);
    add_by_column(stored_, tiles, 1, [=](Scaled a, Scaled b) CTCFAST_INLINE_LAMBDA { return (a * b).over(reference); });
  }

  // Each column's posterior over a strip, once all tiles are added. Lanes past the last frame are 0.
  const Vec* finish_strip(int index) {
    normalise_columns(strip(index), target_.columns, sums_[index]);
    return strip(index);
  }

 private:
  Vec* strip(int index) const { return columns_ + index * target_.columns; }

  // With frames along the lanes, adding a label to its class's column is one vector addition.
  // product(alpha, beta) times `unit` is a cell's share of the total.
  template <class Number, class Product>
  void add_by_column(CrossedTile<Number>* stored, Span tiles, Real unit, Product product) {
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
  const Real total_exponent_;
  PlainCrossing plain_crossing_;
  CrossedTile<Scaled>* const stored_;  // or the smaller plain ones
  Vec* const columns_;  // (strips, columns)
  Vec sums_[kStrips];
};

}  // namespace ctcfast::CTCFAST_BUILD
