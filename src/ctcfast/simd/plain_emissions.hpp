// The emissions as plain numbers, for the sweeps that can take those and for the softmax.
#pragma once

#include "emissions.hpp"
#include "plain.hpp"

namespace ctcfast::CTCFAST_BUILD {

// It remembers the blocks that `Emissions` does, if they will stay in the cache.
class PlainEmissions {
 public:
  PlainEmissions(const Emissions<Scaled>& emissions, Arena& arena)
      : emissions_(emissions), layout_(emissions.block().layout),
        places_(emissions.blocks_held() * kStrips * layout_.count <= kMostKept ? emissions.blocks_held() : 1),
        table_(arena.take<Plain>(places_ * kStrips * layout_.count)), held_(arena.filled(places_, Held{-1, 0})) {}

  // Makes the current block of the emissions its own.
  void update() {
    const EmissionBlock<Scaled> block = emissions_.block();
    if (held().first_frame == block.frames.begin) return;
    Plain* const table = current();
    // Fills in one number, and gives its depth.
    const auto convert = [=](Index i) CTCFAST_INLINE_LAMBDA {
      const Scaled number = block.numbers[i];
      table[i] = {ldexp(number.mantissa, number.exponent)};
      return select(number.exponent > kImpossible, -number.exponent, Vec{});
    };
    const Index count = ceil_div(block.frames.size(), kLanes) * layout_.count;
    held() = {block.frames.begin, lane_max(highest_of(count, convert))};
  }

  EmissionBlock<Plain> block() const { return {layout_, current(), emissions_.frames()}; }

  // Whether none has underflowed.
  bool are_exact() const { return held().depth < kExponentBias - 1; }

  // The most bits that a path can lose in the block, unless it ends.
  Real most_fall() const { return kBlock * (held().depth + 1); }

  // Each frame's sum over a strip.
  Vec sums(int index) const {
    const Plain* const numbers = block().strip(index);
    if (layout_.as_rows())
      return fold_rows([=](int i) CTCFAST_INLINE_LAMBDA { return numbers[2 * i].value + numbers[2 * i + 1].value; },
                       [](Vec a, Vec b) { return a + b; });
    Vec sums[2] = {};
    Index k = 0;
    for (; k + 1 < layout_.count; k += 2) sums[0] += numbers[k].value, sums[1] += numbers[k + 1].value;
    return sums[0] + sums[1] + (k < layout_.count ? numbers[k].value : Vec{});
  }

  // columns[c] = the emission of class c over a strip. Only with kAllClasses.
  void numerators(int index, Vec* columns) const {
    const Plain* const numbers = block().strip(index);
    if (!layout_.as_rows()) {
      for (Index c = 0, count = layout_.count; c < count; ++c) columns[c] = numbers[c].value;
      return;
    }
    // The first vector is right where the two overlap.
    for (int half = layout_.classes > kLanes; half >= 0; --half) {
      Vec* const destination = columns + half * (layout_.classes - kLanes);
      transpose([&](int i) CTCFAST_INLINE_LAMBDA { return numbers[2 * i + half].value; },
                [&](int i, Vec column) CTCFAST_INLINE_LAMBDA { destination[i] = column; });
    }
  }

 private:
  static constexpr Index kMostKept = (256 << 10) / sizeof(Plain);

  struct Held {
    Index first_frame;
    Real depth;  // minus the exponent of the lowest emission that isn't 0
  };

  Index place() const { return places_ > 1 ? emissions_.place() : 0; }
  Held& held() const { return held_[place()]; }
  Plain* current() const { return table_ + place() * kStrips * layout_.count; }

  const Emissions<Scaled>& emissions_;
  const EmissionLayout& layout_;
  const Index places_;
  Plain* const table_;  // (places, strips, count)
  Held* const held_;    // by place
};

}  // namespace ctcfast::CTCFAST_BUILD
