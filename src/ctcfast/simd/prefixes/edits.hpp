// Every text that is one edit from a target. Each is a prefix of the target, one label, and a suffix of the target.
//
// Position i has the prefix of i labels. For an insertion its suffix starts at label i, and for a substitution at label
// i + 1. A deletion puts label i + 1 before the suffix that starts at label i + 2.
#pragma once

#include "splice.hpp"

namespace ctcfast::CTCFAST_BUILD {

class Editor {
 public:
  Editor(const Job& job, const Item& item, const Edits& edits, Arena& arena)
      : job_(job), item_(item), edits_(edits), table_(edits.table),
        room_(min(max(job.budget / (state_size(table_) * Index(sizeof(double))), kGroup), edits.end - edits.begin)),
        prefixes_(new_states(kGroup, arena)), last_suffix_(*new_states(1, arena)),
        plain_(arena.take<PlainGroup>(table_.frames / kBlock)), suffixes_(new_states(room_ + 2, arena)) {}

  void run() {
    start_state<kAlpha>(job_, table_, prefix(0));
    for (Index i = 1; i <= edits_.begin; ++i) find_prefix(i);
    start_state<kBeta>(job_, table_, last_suffix_);
    find_suffix(item_.length, last_suffix_, edits_.end + 1, last_suffix_);
    edit({edits_.begin, edits_.end}, last_suffix_);
  }

 private:
  static constexpr Index kGroup = 8;  // positions that share the work of reading the table

  struct PlainGroup {
    PlainBlock prefixes[kGroup], suffixes[kGroup + 1];
  };

  Index label(Index i) const { return 0 <= i && i < item_.length ? item_.labels[i] : -1; }
  const State& prefix(Index length) const { return prefixes_[length % kGroup]; }

  // The blocks that matter at a position, as frames. The labels on either side need a frame each.
  Span band(Index i) const {
    const Index last = max(item_.frames - (item_.length - i) + 1, 0);
    return Span{max(i - 2, 0) / kBlock * kBlock, padded_frames(last)} & Span{0, table_.frames};
  }

  State* new_states(Index count, Arena& arena) const {
    State* const states = arena.take<State>(count);
    for (Index n = 0; n < count; ++n) states[n] = State(arena.take<double>(state_size(table_)), table_);
    return states;
  }

  void find_prefix(Index length) const {
    const ByFrame& open = prefix(length - 1).open_to(label(length - 1) == label(length - 2));
    extend<kAlpha>(job_, table_, open, label(length - 1), prefix(length), band(length));
  }

  // Goes from the known suffix that starts at label `from` to the one that starts at label `to`, which is no later.
  // Any suffix that starts past the last label is the empty one.
  void find_suffix(Index from, const State& known, Index to, const State& found) const {
    const State* state = &known;
    for (Index i = min(from, item_.length) - 1; i >= to; --i, state = &found)
      extend<kBeta>(job_, table_, state->open_to(label(i) == label(i + 1)), label(i), found, band(i));
    if (state != &found) std::copy_n(state->total.mantissas, state_size(table_), found.total.mantissas);
  }

  // Positions go forwards, and suffixes are found backwards. If there is no room for all of them, the first half is
  // done first, so the memory grows only with the logarithm of the length. `last` is the furthest suffix that these
  // positions use, which is that of the last one's deletion, at positions.end + 1.
  void edit(Span positions, const State& last) {
    while (positions.size() > room_) {
      Arena arena;
      const Index middle = positions.begin + positions.size() / 2;
      const State in_middle = *new_states(1, arena);
      find_suffix(positions.end + 1, last, middle + 1, in_middle);
      edit({positions.begin, middle}, in_middle);
      positions.begin = middle;
    }
    const auto suffix = [&](Index i) { return suffixes_ + (i - positions.begin); };
    find_suffix(positions.end + 1, last, positions.end + 1, *suffix(positions.end + 1));
    for (Index i = positions.end; i >= positions.begin; --i) find_suffix(i + 1, *suffix(i + 1), i, *suffix(i));
    for (Index i = positions.begin; i < positions.end; i += kGroup)
      edit_group({i, min(i + kGroup, positions.end)}, suffix(i));
  }

  // It starts with the group's first prefix, and leaves that of the next group. suffixes[n] starts at the group's
  // label n, and there are two more than it has positions.
  void edit_group(Span group, const State* suffixes) {
    for (Index i = group.begin + 1; i < group.end; ++i) find_prefix(i);
    const Span frames{band(group.begin).begin, band(group.end - 1).end};
    for (Index block = frames.begin; block < frames.end; block += kBlock) {
      PlainGroup& plain = plain_[block / kBlock];
      for (Index n = 0; n < group.size(); ++n) plain.prefixes[n].read(prefix(group.begin + n), block);
      for (Index n = 0; n <= group.size(); ++n) plain.suffixes[n].read(suffixes[n], block);
    }
    for (Index first = 0; first < job_.classes; first += kLanes) put_in_labels(first, group, suffixes, frames);
    for (Index i = group.begin; i < group.end; ++i) put_in_nothing(i, suffixes[i - group.begin + 2]);
    if (group.end <= item_.length) find_prefix(group.end);
  }

  // Scores the vector of classes from `first` on.
  void put_in_labels(Index first, Span group, const State* suffixes, Span frames) const {
    throw_if_stopped(job_);
    const Vec classes = lane_numbers() + Real(first);
    Mask masks[kGroup + 2];
    Mask* const is_label = masks + 1;  // by the group's label, from the one before its first to the one after its last
    for (Index n = -1; n <= group.size(); ++n) is_label[n] = classes == Real(label(group.begin + n));
    Splice splices[kGroup];
    for (Index block = frames.begin; block < min(frames.end, item_.frames); block += kBlock) {
      const ClassBlock p(job_, table_, first, block);
      const PlainGroup& plain = plain_[block / kBlock];
      const auto suffix = [&](Index n) { return Side{suffixes + n, plain.suffixes + n, is_label[n]}; };
      for (Index n = 0, i = group.begin; i < group.end; ++n, ++i) {
        if (!band(i).contains(block)) continue;
        const Side before{&prefix(i), plain.prefixes + n, is_label[n - 1]};
        splices[n].pass(p, before, {suffix(n), suffix(n + 1)}, block + kBlock >= item_.frames);
      }
    }
    const Index count = min(kLanes, job_.classes - first);
    for (Index n = 0, i = group.begin; i < group.end; ++n, ++i) {
      store_lanes(edits_.insertions + i * job_.classes + first, score_of(splices[n].texts[0]), 0, count);
      if (i == item_.length) break;
      store_lanes(edits_.substitutions + i * job_.classes + first, score_of(splices[n].texts[1]), 0, count);
    }
  }

  // The blank's column: the deletion of label i, or past the last label, the target itself.
  void put_in_nothing(Index i, const State& after_next) const {
    Scaled text = ending(table_, prefix(i));
    if (const Index next = label(i + 1); next >= 0) {
      const ByFrame& before = prefix(i).open_to(next == label(i - 1));
      text = splice_one(table_, before, next, after_next.open_to(next == label(i + 2)), band(i));
    }
    (i < item_.length ? edits_.substitutions : edits_.insertions)[i * job_.classes + job_.blank] = score_of(text)[0];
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
  const Index room_;             // for the suffixes of so many positions
  const State* const prefixes_;  // those of a group, by their length modulo its size
  const State last_suffix_;
  PlainGroup* const plain_;  // by block
  const State* const suffixes_;
};

// Writes the rows of some positions. Of the insertions' column for the blank, only the last row means anything.
inline Status score_edits(const Job& job, const Item& item, const Edits& edits) {
  Arena arena(thread_workspace());
  Editor(job, item, edits, arena).run();
  return kDone;
}

}  // namespace ctcfast::CTCFAST_BUILD
