// The texts that have one more label between a prefix and a suffix, for a vector of classes at once:
//
//   staying = (staying + prefix[frame]) * p[frame]
//   text += staying * suffix[frame]
//
// A block of frames is first tried in plain doubles, with each factor in units that keep it below about 1. Underflow
// then takes about 2^-960 at most from a result, so one above 2^-900 is right. Otherwise the block is done again,
// with an exponent for each number.
#pragma once

#include "state.hpp"

namespace ctcfast::CTCFAST_BUILD {

// One block of a state, in units of 2^exponent.
struct PlainBlock {
  double total[kBlock], blank[kBlock], exponent;

  void read(const State& state, Index block) {
    const auto exponents = [&](Index strip) { return state.total.strip(block + strip * kLanes).exponent; };
    exponent = lane_max(highest_of(kStrips, exponents));
    for (Index frame = 0; frame < kBlock; frame += kLanes) {
      store<double>(total + frame, state.total.strip(block + frame).over(broadcast(exponent)));
      store<double>(blank + frame, state.blank.strip(block + frame).over(broadcast(exponent)));
    }
  }
};

// A prefix or a suffix, at one block.
struct Side {
  const State* state;
  const PlainBlock* plain;
  Mask is_repeat;  // by class: whether it is the label at the side's open end

  CTCFAST_INLINE Scaled exactly(Index frame) const {
    return select(is_repeat, state->blank.in_all_lanes(frame), state->total.in_all_lanes(frame));
  }
  CTCFAST_INLINE Vec plainly(int frame, bool has_repeats) const {
    const Vec total = broadcast(plain->total[frame]);
    return has_repeats ? select(is_repeat, broadcast(plain->blank[frame]), total) : total;
  }
};

// A block of the table for the classes from `first` on, with a vector for each frame.
struct ClassBlock {
  Index block;
  Vec entries[kBlock], plain[kBlock];

  ClassBlock(const Job& job, const ClassTable& table, Index first, Index block) : block(block) {
    const auto column = [&](int lane) { return table.column(min(first + lane, job.classes - 1)) + block; };
    for (Index strip = 0; strip < kBlock; strip += kLanes)
      transpose([&](int lane) CTCFAST_INLINE_LAMBDA { return load<double>(column(lane) + strip); },
                [&](int frame, Vec row) CTCFAST_INLINE_LAMBDA {
                  entries[strip + frame] = row;
                  plain[strip + frame] = plainly(row);
                });
  }
};

// One prefix with two suffixes. They share the paths that are staying on the new label.
class Splice {
 public:
  Scaled texts[2] = {Scaled::zero(), Scaled::zero()};

  // After the last block, the paths that stay don't matter.
  CTCFAST_INLINE void pass(const ClassBlock& p, const Side& prefix, const Side (&suffixes)[2], bool is_last) {
    const bool has_repeats = any(prefix.is_repeat | suffixes[0].is_repeat | suffixes[1].is_repeat);
    const bool is_done = has_repeats ? pass_plainly<true>(p, prefix, suffixes, is_last)
                                     : pass_plainly<false>(p, prefix, suffixes, is_last);
    if (!is_done) pass_exactly(p, prefix, suffixes);
  }

 private:
  template <bool kHasRepeats>
  CTCFAST_INLINE bool pass_plainly(const ClassBlock& p, const Side& prefix, const Side (&suffixes)[2], bool is_last) {
    const Vec unit = max(staying_.exponent, broadcast(prefix.plain->exponent));
    const Vec to_unit = ldexp(broadcast(1), prefix.plain->exponent - unit);
    Vec staying = staying_.over(unit), sums[2] = {};
    unroll<kBlock>([&](int frame) CTCFAST_INLINE_LAMBDA {
      // In this form, each frame waits for only one operation of the frame before.
      staying = multiply_add(staying, p.plain[frame], prefix.plainly(frame, kHasRepeats) * to_unit * p.plain[frame]);
      for (int n = 0; n < 2; ++n) sums[n] = multiply_add(staying, suffixes[n].plainly(frame, kHasRepeats), sums[n]);
    });
    const Vec least = min(sums[0], sums[1]);
    if (any((is_last ? least : min(least, staying)) < kLeastPlainSum)) return false;
    staying_ = normalised(Scaled{staying, unit});
    for (int n = 0; n < 2; ++n) texts[n] = texts[n] + normalised(Scaled{sums[n], unit + suffixes[n].plain->exponent});
    return true;
  }

  void pass_exactly(const ClassBlock& p, const Side& prefix, const Side (&suffixes)[2]) {
    Scaled staying = staying_, sums[2] = {texts[0], texts[1]};
    for (Index frame = 0; frame < kBlock; ++frame) {
      staying = (staying + prefix.exactly(p.block + frame)) * exactly(p.entries[frame]);
      for (int n = 0; n < 2; ++n) sums[n] = sums[n] + staying * suffixes[n].exactly(p.block + frame);
    }
    staying_ = normalised(staying);
    for (int n = 0; n < 2; ++n) texts[n] = normalised(sums[n]);
  }

  Scaled staying_ = Scaled::zero();
};

// The same for one label and one suffix, with a vector of frames.
inline Scaled splice_one(ClassTable table, ByFrame prefix, Index label, ByFrame suffix, Span frames) {
  Stay<kAlpha> on_label;
  Scaled text = Scaled::zero();
  sweep_strips<kAlpha>(frames, [&](Index frame) CTCFAST_INLINE_LAMBDA {
    on_label.pass(prefix.strip(frame), emission(table, label, frame));
    text = text + on_label.after() * suffix.strip(frame);
  });
  return lane_total(text);
}

}  // namespace ctcfast::CTCFAST_BUILD
