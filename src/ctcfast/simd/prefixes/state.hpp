// The CTC recursion turned on its side: one label at a time, through all the frames. A vector holds a strip of frames.
#pragma once

#include "table.hpp"

namespace ctcfast::CTCFAST_BUILD {

// A number for each frame.
struct ByFrame {
  double *mantissas, *exponents;

  Scaled strip(Index frame) const { return {load<double>(mantissas + frame), load<double>(exponents + frame)}; }
  Scaled in_all_lanes(Index frame) const { return {broadcast(mantissas[frame]), broadcast(exponents[frame])}; }
  void set_strip(Index frame, Scaled x) const {
    store<double>(mantissas + frame, x.mantissa);
    store<double>(exponents + frame, x.exponent);
  }
};

// For each frame, the probability that the frames before it spell just a prefix. The state of a suffix is the mirror
// image, which is about the frames after it. It takes `state_size` doubles.
struct State {
  ByFrame total;  // of all the paths that spell it
  ByFrame blank;  // of those that have a blank next to the frame, or no frames at all

  State() = default;
  State(double* data, const ClassTable& table)
      : total{data, data + table.frames}, blank{data + 2 * table.frames, data + 3 * table.frames} {}

  // The paths that a further label can follow. One that repeats the last needs a blank in between.
  const ByFrame& open_to(bool is_repeat) const { return is_repeat ? blank : total; }
};

// The sum of a number's lanes, in every lane.
template <int kStride = kLanes / 2>
CTCFAST_INLINE Scaled lane_total(Scaled x) {
  const auto swap = [](Vec v) { return shuffle(v, v, [](int lane) { return lane ^ kStride; }); };
  x = x + Scaled::rearranged(swap, x);
  if constexpr (kStride > 1) return lane_total<kStride / 2>(x);
  return normalised(x);
}

// The paths that stay on one class for a while: next = (staying + entering) * p, from frame to frame.
//
// That is linear, so a strip takes log2(kLanes) steps. After each, a lane knows what twice as many frames add, and what
// they multiply the paths from before them by.
template <Direction kDirection>
class Stay {
 public:
  explicit Stay(Scaled at_start = Scaled::zero()) : after_(at_start) {}

  // Goes through a strip, and gives the paths that were staying before each of its frames.
  CTCFAST_INLINE Scaled pass(Scaled entering, Scaled p) {
    Scaled added = entering * p, factor = p;
    unroll<__builtin_ctz(kLanes)>([&](auto step) CTCFAST_INLINE_LAMBDA {
      constexpr int kFrames = 1 << decltype(step)::value;
      added = added + earlier<kFrames>(added, Scaled::zero()) * factor;
      factor = factor * earlier<kFrames>(factor, Scaled::one());
    });
    const auto last_lane = [](Vec v) { return broadcast(v[nth<kDirection>({0, kLanes}, kLanes - 1)]); };
    const Scaled strip_before = after_;
    after_ = normalised(added + Scaled::rearranged(last_lane, strip_before) * factor);
    return earlier<1>(after_, strip_before);
  }

  // The paths that are staying after each frame of that strip.
  Scaled after() const { return after_; }

 private:
  template <int kFrames>
  static CTCFAST_INLINE Scaled earlier(Scaled strip, Scaled strip_before) {
    if constexpr (kDirection == kAlpha) return Scaled::rearranged(window<kLanes - kFrames>, strip_before, strip);
    return Scaled::rearranged(window<kFrames>, strip, strip_before);
  }

  Scaled after_;
};

// Calls body(frame) at the lowest frame of each strip, in the order of a sweep. The frames are whole strips.
template <Direction kDirection, class Body>
CTCFAST_INLINE void sweep_strips(Span frames, Body body) {
  const Span strips{frames.begin / kLanes, frames.end / kLanes};
  for (Index n = 0; n < strips.size(); ++n) body(nth<kDirection>(strips, n) * kLanes);
}

CTCFAST_INLINE Scaled emission(const ClassTable& table, Index c, Index frame) {
  return exactly(load<double>(table.column(c) + frame));
}

// Writes the state of no labels.
template <Direction kDirection>
void start_state(const Job& job, const ClassTable& table, const State& state) {
  Stay<kDirection> on_blank(Scaled::one());
  sweep_strips<kDirection>({0, table.frames}, [&](Index frame) CTCFAST_INLINE_LAMBDA {
    const Scaled blank = on_blank.pass(Scaled::zero(), emission(table, job.blank, frame));
    state.total.set_strip(frame, blank);
    state.blank.set_strip(frame, blank);
  });
}

// Writes the state that one more label leads to, with 0 outside the frames given. It may overwrite that of `open`.
template <Direction kDirection>
void extend(const Job& job, ClassTable table, ByFrame open, Index label, State longer, Span frames) {
  throw_if_stopped(job);
  Stay<kDirection> on_label, on_blank;
  sweep_strips<kDirection>(frames, [&](Index frame) CTCFAST_INLINE_LAMBDA {
    longer.total.set_strip(frame, on_label.pass(open.strip(frame), emission(table, label, frame)));
  });
  sweep_strips<kDirection>(frames, [&, blank = job.blank](Index frame) CTCFAST_INLINE_LAMBDA {
    const Scaled at_label = longer.total.strip(frame);
    const Scaled at_blank = on_blank.pass(at_label, emission(table, blank, frame));
    longer.total.set_strip(frame, at_label + at_blank);
    longer.blank.set_strip(frame, at_blank);
  });
  for (const Span outside : {Span{0, min(frames.begin, table.frames)}, Span{frames.end, table.frames}})
    sweep_strips<kDirection>(outside, [&](Index frame) CTCFAST_INLINE_LAMBDA {
      longer.total.set_strip(frame, Scaled::zero());
      longer.blank.set_strip(frame, Scaled::zero());
    });
}

// The probability that the whole text is just the prefix.
inline Scaled ending(const ClassTable& table, const State& prefix) {
  return prefix.total.in_all_lanes(table.frames - 1);
}

}  // namespace ctcfast::CTCFAST_BUILD
