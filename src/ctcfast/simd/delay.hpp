// The delay penalty: a weight on entering a label, which falls from frame to frame.
//
// A constant factor on each position would give the same sum. But its rounding error would count in every frame, where
// that of an entry counts once for each label.
#pragma once

#include <cmath>

#include "rows.hpp"
#include "scaled.hpp"

namespace ctcfast::CTCFAST_BUILD {

// The weight of an entry when there is no penalty, and that in every frame.
struct Unweighted {};
struct NoDelay {
  Unweighted operator[](Index) const { return {}; }
};

// The most bits that starting one label can add to a path, or take from it.
inline double most_delay_bits(const Job& job, Index frames) {
  return std::abs(job.delay_penalty) * double(frames / 2) * kLog2E;
}

// exp(delay_penalty * earliness + extra), where the earliness counts frames before the middle.
template <class Number>
CTCFAST_INLINE Number entry_weight(const Job& job, Vec earliness, double extra = 0) {
  const Doubles log = widened(earliness) * job.delay_penalty + extra;
  const Vec rounded = __builtin_convertvector(log, Vec), excess = __builtin_convertvector(widened(rounded) - log, Vec);
  Number weight;
  Number::from_logs(&weight, 1, [&](Index) CTCFAST_INLINE_LAMBDA { return ShiftedLog{rounded, excess, Vec{}}; });
  return weight;
}

// One lane of a number in memory, across all lanes.
template <class Number>
CTCFAST_INLINE Number lane_of(const Number& number, unsigned lane) {
  return Number::rearranged([=](const Vec& part) CTCFAST_INLINE_LAMBDA { return broadcast(part[lane]); }, number);
}

// The weights of one block's frames.
template <class Number>
class Delay {
 public:
  void move_to(const Job& job, Index frames, Span block, double extra = 0) {
    for_each_strip(block, [&](int index, Span strip) {
      weights_[index] = entry_weight<Number>(job, Real(frames / 2 - strip.begin) - lane_numbers(), extra);
    });
  }

  CTCFAST_INLINE Number operator[](unsigned frame) const { return lane_of(weights_[frame / kLanes], frame % kLanes); }

 private:
  Number weights_[kStrips];
};

}  // namespace ctcfast::CTCFAST_BUILD
