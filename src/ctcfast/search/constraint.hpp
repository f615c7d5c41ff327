// A lexicon and a pattern as one graph over the vocabulary's classes, which knows how far each state is from a match.
#pragma once

#include <climits>
#include <cmath>
#include <utility>

#include "id_table.hpp"

namespace ctcfast::search {

class Constraint {
 public:
  static constexpr int kNever = INT_MAX / 2, kNoLabel = -1;

  struct Arc {
    int label;
    Id target;
    Id word;   // whose pronunciation it ends, or kNone
    int slot;  // of a hypothesis that has just taken it
  };

  // Those that the label takes towards a match. Only pronunciations have more than one.
  std::pair<const Arc*, const Arc*> arcs_of(Id state, int label) const {
    for (; state != kNone; state = states_[state].fallback) {
      const Arc *const begin = arcs_.data() + states_[state].begin, *const end = arcs_.data() + states_[state].end;
      const Arc* first = std::lower_bound(begin, end, label, [](const Arc& a, int wanted) { return a.label < wanted; });
      const Arc* after = first;
      while (after != end && after->label == label) ++after;
      if (after != first) return {first, after};
    }
    return {};
  }

  // It includes arcs that `arcs_of` would replace with one that gets at least as near to a match.
  template <class Body>
  void for_each_arc(Id state, Body body) const {
    for (; state != kNone; state = states_[state].fallback)
      for (Id at = states_[state].begin; at < states_[state].end; ++at) body(arcs_[at]);
  }

  bool accepts(Id state) const { return states_[state].accepting; }

  // The fewest frames to a match, just after a frame of `label`. Repeating that takes a blank first.
  int frames_left(Id state, int label = kNoLabel) const {
    if (accepts(state)) return 0;
    int frames = kNever;
    for (; state != kNone; state = states_[state].fallback)
      frames = std::min(frames, states_[state].frames_left(label));
    return frames;
  }

  // The search keeps the best hypothesis of each slot, whatever its score. All in one slot are equally far from a
  // match, so the nearest always gets a frame nearer. A small graph has slots for each state, which finds its best
  // match too. In a large one the slot is the distance.
  int slot(Id state, int label) const {
    const int frames = frames_left(state, label);
    return is_small_ ? int(2 * state) + (frames > frames_left(state)) : frames;
  }

  // For each state within a pronunciation, the best score of the words that it can become. The others get 0.
  std::vector<float> best_ahead(const std::vector<float>& scores) const {
    std::vector<float> best(states_.size());
    for (Id state = Id(states_.size()); state--;) {  // within an entry, arcs lead to later states
      if (states_[state].is_between_entries) continue;
      best[state] = -INFINITY;
      for_each_arc(state, [&](const Arc& arc) {
        best[state] = std::max(best[state], arc.word == kNone ? best[arc.target] : scores[arc.word]);
      });
    }
    return best;
  }

  int frames_left_in(int slot) const { return is_small_ ? frames_left(slot / 2) + slot % 2 : slot; }
  int slots() const { return slots_; }
  bool is_small() const { return is_small_; }

 private:
  friend class ConstraintBuilder;

  // Thousands of tokens may start a word or a mark, and every end of a word would need an arc for each. So a state has
  // arcs only for the labels that its oldest unfinished entry takes, and leaves the rest to the state without that one.
  struct State {
    Id begin, end;  // its arcs, by label
    Id fallback;    // or kNone
    bool accepting, is_between_entries;
    int nearest = kNever, nearest_label = kNoLabel, second_nearest = kNever;  // by its own arcs

    int frames_left(int label) const {
      return label == nearest_label ? std::min(nearest + 1, second_nearest) : nearest;
    }
  };

  void measure_distances() {
    for (bool changed = true; changed;) {
      changed = false;
      for (auto state = states_.rbegin(); state != states_.rend(); ++state) {
        State fresh{state->begin, state->end, state->fallback, state->accepting, state->is_between_entries};
        for (Id at = state->begin; at < state->end; ++at) {
          const int frames = 1 + frames_left(arcs_[at].target, arcs_[at].label);
          if (arcs_[at].label != fresh.nearest_label)
            fresh.second_nearest = std::min(fresh.second_nearest, std::max(frames, fresh.nearest));
          if (frames < fresh.nearest) fresh.nearest = frames, fresh.nearest_label = arcs_[at].label;
        }
        changed |= fresh.nearest != state->nearest || fresh.second_nearest != state->second_nearest;
        *state = fresh;
      }
    }
  }

  void drop_dead_ends() {
    Id kept = 0;
    for (State& state : states_) {
      const Id begin = kept;
      for (Id at = state.begin; at < state.end; ++at)
        if (frames_left(arcs_[at].target) < kNever) arcs_[kept++] = arcs_[at];
      state.begin = begin, state.end = kept;
    }
    arcs_.resize(kept);
    arcs_.shrink_to_fit();
  }

  void assign_slots() {
    is_small_ = states_.size() <= 128 && arcs_.size() <= 1 << 14;
    for (Arc& arc : arcs_) arc.slot = slot(arc.target, arc.label);
    for (Id state = 0; state < states_.size(); ++state)
      if (frames_left(state) < kNever) slots_ = std::max(slots_, slot(state, kNoLabel) + 2);
  }

  std::vector<State> states_;  // the first is the start
  std::vector<Arc> arcs_;
  int slots_ = 0;
  bool is_small_ = false;
};

}  // namespace ctcfast::search
