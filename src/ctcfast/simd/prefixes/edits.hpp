// Every text that is one edit from a target. Each is a prefix of the target, one label, and a suffix of the target.
//
// Position i has the prefix of i labels. It is followed by the suffix from label i on for an insertion, and by that from
// label i + 1 on for a substitution. So the two share the paths that stay on the new label.
#pragma once

#include "state.hpp"

namespace ctcfast::CTCFAST_BUILD {

class Editor {
 public:
  Editor(const Job& job, const Item& item, const Edits& edits, Arena& arena)
      : job_(job), item_(item), edits_(edits), table_(edits.table), arena_(arena),
        room_(min(max(job.budget / (state_size(table_) * Index(sizeof(double))), kGroup), edits.end - edits.begin)),
        suffixes_(new_states(room_ + 2, arena)), prefixes_(new_states(kGroup, arena)) {}

  void run() {
    start_state<kAlpha>(job_, table_, prefix(0));
    for (Index i = 0; i < edits_.begin; ++i) find_prefix(i + 1);
    const State last = *new_states(1, arena_);
    start_state<kBeta>(job_, table_, last);
    find_suffix(item_.length, last, edits_.end + 1, last);
    edit({edits_.begin, edits_.end}, last);
  }

 private:
  static constexpr Index kGroup = 8;  // positions that share the work of reading the table

  // For a vector of classes: the paths that are on the new label, and the two texts' probabilities so far.
  struct Sums {
    Scaled staying, inserted, substituted;
  };

  Index label(Index i) const { return 0 <= i && i < item_.length ? item_.labels[i] : -1; }
  const State& prefix(Index length) const { return prefixes_[length % kGroup]; }

  State* new_states(Index count, Arena& arena) const {
    State* const states = arena.take<State>(count);
    for (Index n = 0; n < count; ++n) states[n] = State(arena.take<double>(state_size(table_)), table_);
    return states;
  }

  void find_prefix(Index length) const {
    const Index last = label(length - 1);
    extend<kAlpha>(job_, table_, prefix(length - 1).open_to(last == label(length - 2)), last, prefix(length));
  }

  // From the suffix at one label to that at an earlier one. Any suffix from past the last label is the empty one.
  void find_suffix(Index from, const State& known, Index to, const State& found) const {
    const State* state = &known;
    for (Index i = min(from, item_.length) - 1; i >= to; --i, state = &found)
      extend<kBeta>(job_, table_, state->open_to(label(i) == label(i + 1)), label(i), found);
    if (state->total.mantissas != found.total.mantissas)
      std::copy_n(state->total.mantissas, state_size(table_), found.total.mantissas);
  }

  // Positions go forwards, and suffixes are found backwards. If there is no room for all of them, the first half is
  // done first, so the memory grows only with the logarithm of the length. `last` is the suffix at positions.end + 1.
  void edit(Span positions, const State& last) {
    if (positions.size() > room_) {
      const Index middle = positions.begin + positions.size() / 2;
      {
        Arena arena;
        const State in_middle = *new_states(1, arena);
        find_suffix(positions.end + 1, last, middle + 1, in_middle);
        edit({positions.begin, middle}, in_middle);
      }
      return edit({middle, positions.end}, last);
    }
    const State* const suffixes = suffixes_;
    const auto suffix = [&](Index i) { return suffixes + (i - positions.begin); };
    find_suffix(positions.end + 1, last, positions.end + 1, *suffix(positions.end + 1));
    for (Index i = positions.end; i >= positions.begin; --i) find_suffix(i + 1, *suffix(i + 1), i, *suffix(i));

    for (Index begin = positions.begin; begin < positions.end; begin += kGroup) {
      const Span group{begin, min(begin + kGroup, positions.end)};
      for (Index i = group.begin + 1; i < group.end; ++i) find_prefix(i);
      for (Index first = 0; first < job_.classes; first += kLanes) put_in(first, group, suffix(begin));
      for (Index i = group.begin; i < group.end; ++i) put_in_nothing(i, *suffix(i + 2));
      if (group.end <= item_.length) find_prefix(group.end);
    }
  }

  // Scores the vector of classes from `first` on at a group of positions, whose first suffix is given.
  void put_in(Index first, Span group, const State* suffixes) const {
    throw_if_stopped(job_);
    Sums sums[kGroup];
    for (Sums& each : sums) each = {Scaled::zero(), Scaled::zero(), Scaled::zero()};
    for (Index block = 0; block < table_.frames; block += kBlock) {
      Scaled p[kBlock];
      for (Index strip = 0; strip < kBlock; strip += kLanes)
        transpose([&](int k) CTCFAST_INLINE_LAMBDA {
                    return load<double>(table_.column(min(first + k, job_.classes - 1)) + block + strip);
                  },
                  [&](int frame, Vec entries) CTCFAST_INLINE_LAMBDA { p[strip + frame] = exactly(entries); });
      for (Index i = group.begin; i < group.end; ++i) {
        // The labels on either side need a frame each.
        if (block + kBlock > i && block <= item_.frames - (item_.length - i))
          pass_block(sums[i - group.begin], i, suffixes + (i - group.begin), first, block, p);
      }
    }
    const Index count = min(kLanes, job_.classes - first);
    for (Index i = group.begin; i < group.end; ++i) {
      const Sums& found = sums[i - group.begin];
      store_lanes(edits_.insertions + i * job_.classes + first, score_of(found.inserted), 0, count);
      if (i < item_.length)
        store_lanes(edits_.substitutions + i * job_.classes + first, score_of(found.substituted), 0, count);
    }
  }

  CTCFAST_INLINE void pass_block(Sums& sums, Index i, const State* suffixes, Index first, Index block,
                                 const Scaled* p) const {
    const Vec classes = lane_numbers() + Real(first);
    const Mask as_before = classes == Real(label(i - 1)), as_own = classes == Real(label(i));
    const Mask as_after = classes == Real(label(i + 1));
    const State before = prefix(i), with_own = suffixes[0], after = suffixes[1];
    const auto pass = [&](auto has_repeats) CTCFAST_INLINE_LAMBDA {
      auto [staying, inserted, substituted] = sums;
      for (Index frame = block; frame < block + kBlock; ++frame) {
        const auto open = [&](const State& state, Mask is_repeat) CTCFAST_INLINE_LAMBDA {
          const Scaled total = state.total.in_all_lanes(frame);
          return has_repeats ? select(is_repeat, state.blank.in_all_lanes(frame), total) : total;
        };
        staying = (staying + open(before, as_before)) * p[frame - block];
        inserted = inserted + staying * open(with_own, as_own);
        substituted = substituted + staying * open(after, as_after);
      }
      sums = {normalised(staying), normalised(inserted), normalised(substituted)};
    };
    any(as_before | as_own | as_after) ? pass(std::true_type()) : pass(std::false_type());
  }

  // The blank's column: the deletion of label i, or past the last label, the target itself.
  void put_in_nothing(Index i, const State& after_next) const {
    double* const row = i < item_.length ? edits_.substitutions + i * job_.classes : edits_.insertions + i * job_.classes;
    const Index next = label(i + 1);
    row[job_.blank] = score_of(next < 0 ? ending(table_, prefix(i)) : join(prefix(i).open_to(next == label(i - 1)), next,
                                                                           after_next.open_to(next == label(i + 2))))[0];
  }

  // The probability of a prefix, one label and a suffix.
  Scaled join(ByFrame before, Index label, ByFrame after) const {
    Stay<kAlpha> on_label;
    Scaled sum = Scaled::zero();
    sweep_strips<kAlpha>(table_, [&](Index frame) CTCFAST_INLINE_LAMBDA {
      on_label.pass(before.strip(frame), emission(table_, label, frame));
      sum = sum + on_label.after() * after.strip(frame);
    });
    return lane_total(sum);
  }

  Vec score_of(Scaled probability) const {
    const Vec score = log(probability) + edits_.offset;
    const Mask is_possible = (score >= -kLossLimit) & (probability.exponent > kImpossible / 2);
    return select(is_possible, job_.use_softmax ? min(score, Vec{}) : score, broadcast(-kInfinity));
  }

  const Job& job_;
  const Item& item_;
  const Edits& edits_;
  const ClassTable table_;
  Arena& arena_;
  const Index room_;  // for the suffixes of so many positions
  const State* const suffixes_;
  const State* const prefixes_;  // those of a group, by their length modulo its size
};

// Writes the rows of some positions. Of the insertions' column for the blank, it writes only the last row.
inline Status score_edits(const Job& job, const Item& item, const Edits& edits) {
  Arena arena(thread_workspace());
  Editor(job, item, edits, arena).run();
  return kDone;
}

}  // namespace ctcfast::CTCFAST_BUILD
