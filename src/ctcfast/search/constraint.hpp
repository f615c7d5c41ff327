// A lexicon and a pattern as one graph over the vocabulary's classes, which knows how far each state is from a match.
#pragma once

#include <climits>
#include <deque>
#include <unordered_map>

#include "lexicon.hpp"
#include "pattern.hpp"

namespace ctcfast::search {

class Constraint {
 public:
  static constexpr int kNever = INT_MAX / 2, kNoLabel = -1;
  static constexpr std::size_t kMostStates = 1 << 22, kMostArcs = 1 << 24;

  struct Arc {
    int label;
    Id target;
    int slot;  // of a hypothesis that has just taken it
  };

  // Is asked now and then whether to give up.
  using Poll = bool (*)();

  // The lexicon or the pattern may be null.
  Constraint(const Alphabet& alphabet, const Lexicon* lexicon, const Pattern* pattern, Poll is_interrupted);

  // kNone if the label leads to no match.
  Id next(Id state, int label) const {
    for (const Id fan : states_[state].fans) {
      const Arc *const begin = arcs_.data() + fans_[fan].begin, *const end = arcs_.data() + fans_[fan].end;
      const Arc* arc = std::lower_bound(begin, end, label, [](const Arc& a, int wanted) { return a.label < wanted; });
      if (arc != end && arc->label == label) return arc->target;
    }
    return kNone;
  }

  template <class Body>
  void for_each_arc(Id state, Body body) const {
    for (const Id fan : states_[state].fans)
      for (Id at = fans_[fan].begin; at < fans_[fan].end; ++at) body(arcs_[at]);
  }

  bool accepts(Id state) const { return states_[state].accepting; }

  // The fewest frames to a match, just after a frame of `label`. Repeating that takes a blank first.
  int frames_left(Id state, int label = kNoLabel) const {
    if (accepts(state)) return 0;
    return std::min(fans_[states_[state].fans[0]].frames_left(label), fans_[states_[state].fans[1]].frames_left(label));
  }

  // The search keeps the best hypothesis of each slot, whatever its score. All in one slot are equally far from a
  // match, so the nearest always gets a frame nearer. A small graph has slots for each state, which finds its best
  // match too. In a large one the slot is the distance.
  int slot(Id state, int label) const {
    const int frames = frames_left(state, label);
    return is_small_ ? int(2 * state) + (frames > frames_left(state)) : frames;
  }

  int frames_left_in(int slot) const { return is_small_ ? frames_left(slot / 2) + slot % 2 : slot; }
  int slots() const { return slots_; }
  bool is_small() const { return is_small_; }

 private:
  class Builder;

  // Arcs that leave a state, by label.
  struct Fan {
    Id begin, end;
    int nearest = kNever, nearest_label = kNoLabel, second_nearest = kNever;

    int frames_left(int label) const {
      return label == nearest_label ? std::min(nearest + 1, second_nearest) : nearest;
    }
  };

  // The second fan has the tokens that start with a gap. Thousands of subwords do, and all ends of words share them.
  struct State {
    Id fans[2];
    bool accepting;
  };

  void measure_distances() {
    for (bool changed = true; changed;) {
      changed = false;
      for (auto fan = fans_.rbegin(); fan != fans_.rend(); ++fan) {
        Fan fresh{fan->begin, fan->end};
        for (Id at = fan->begin; at < fan->end; ++at) {
          const int frames = 1 + frames_left(arcs_[at].target, arcs_[at].label);
          fresh.second_nearest = std::min(fresh.second_nearest, std::max(frames, fresh.nearest));
          if (frames < fresh.nearest) fresh.nearest = frames, fresh.nearest_label = arcs_[at].label;
        }
        changed |= fresh.nearest != fan->nearest || fresh.second_nearest != fan->second_nearest;
        *fan = fresh;
      }
    }
  }

  void drop_dead_ends() {
    Id kept = 0;
    for (Fan& fan : fans_) {
      const Id begin = kept;
      for (Id at = fan.begin; at < fan.end; ++at)
        if (frames_left(arcs_[at].target) < kNever) arcs_[kept++] = arcs_[at];
      fan.begin = begin, fan.end = kept;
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
  std::vector<Fan> fans_;
  std::vector<Arc> arcs_;
  int slots_ = 0;
  bool is_small_ = false;
};

// Explores the states that tokens can reach, by walking a trie of the tokens' bytes from each.
class Constraint::Builder {
 public:
  Builder(Constraint& graph, const Alphabet& alphabet, const Lexicon* lexicon, const Pattern* pattern)
      : graph_(graph), lexicon_(lexicon), pattern_(pattern) {
    for (std::size_t label = 0; label < alphabet.pieces.size(); ++label) add_token(alphabet.pieces[label], int(label));
  }

  void build(Poll is_interrupted) {
    graph_.fans_.push_back({0, 0});
    const Id no_arcs = 0;
    std::unordered_map<std::u32string, Id> fans_after_gap;
    for (state_of(Place{}); !unexplored_.empty(); unexplored_.pop_front()) {
      if (graph_.states_.size() % 1024 == 1023 && is_interrupted()) throw std::runtime_error("interrupted");
      Place place = unexplored_.front();
      State state{{add_fan(place, kRoot), no_arcs}, accepts(place)};
      if (step(place, ' ')) {
        const auto [entry, is_new] = fans_after_gap.try_emplace(place.key());
        if (is_new) entry->second = add_fan(place, after_gap_);
        state.fans[1] = entry->second;
      }
      graph_.states_.push_back(state);
    }
  }

 private:
  struct Place {
    Lexicon::State lexicon;
    Pattern::State pattern;

    std::u32string key() const {
      const std::uint64_t partial = pattern.partial.packed();
      const char32_t flags = char32_t(pattern.node) << 2 | lexicon.complete << 1 | lexicon.at_gap;
      return lexicon.nodes + std::u32string{flags, char32_t(partial), char32_t(partial >> 32)};
    }
  };

  struct Tokens {
    std::vector<int> labels;  // that end here
    std::vector<Id> children;
  };

  void add_token(std::string_view piece, int label) {
    if (piece.empty()) return;
    Id node = piece[0] == ' ' ? after_gap_ : kRoot;
    for (const char byte : piece.substr(piece[0] == ' ')) {
      const Id known = tokens_.size(), child = tokens_.add(node, std::uint8_t(byte));
      if (child == known) tokens_[node].children.push_back(child);
      node = child;
    }
    tokens_[node].labels.push_back(label);
  }

  bool step(Place& place, std::uint8_t byte) const {
    return (!pattern_ || pattern_->step(place.pattern, byte)) && (!lexicon_ || lexicon_->step(place.lexicon, byte));
  }

  bool accepts(const Place& place) const {
    return place.lexicon.complete && (!pattern_ || pattern_->accepts(place.pattern));
  }

  Id state_of(const Place& place) {
    const auto [entry, is_new] = ids_.try_emplace(place.key(), Id(ids_.size()));
    if (is_new) unexplored_.push_back(place);
    if (ids_.size() > kMostStates || graph_.arcs_.size() > kMostArcs)
      throw std::invalid_argument("spelling it with this vocabulary takes more than 2^22 states or 2^24 transitions");
    return entry->second;
  }

  Id add_fan(const Place& place, Id node) {
    std::vector<Arc>& arcs = graph_.arcs_;
    const Id begin = Id(arcs.size());
    add_arcs(place, node);
    std::sort(arcs.begin() + begin, arcs.end(), [](const Arc& a, const Arc& b) { return a.label < b.label; });
    graph_.fans_.push_back({begin, Id(arcs.size())});
    return Id(graph_.fans_.size() - 1);
  }

  void add_arcs(const Place& start, Id root) {
    for (to_visit_.emplace_back(start, root); !to_visit_.empty();) {
      const auto [place, node] = std::move(to_visit_.back());
      to_visit_.pop_back();
      for (const int label : tokens_[node].labels) graph_.arcs_.push_back({label, state_of(place), 0});
      for (const Id child : tokens_[node].children)
        if (Place next = place; step(next, std::uint8_t(tokens_.symbol(child)))) to_visit_.emplace_back(next, child);
    }
  }

  Constraint& graph_;
  const Lexicon* const lexicon_;
  const Pattern* const pattern_;
  Trie<Tokens> tokens_;
  const Id after_gap_ = tokens_.add(kNone, ' ');
  std::unordered_map<std::u32string, Id> ids_;
  std::deque<Place> unexplored_;
  std::vector<std::pair<Place, Id>> to_visit_;
};

inline Constraint::Constraint(const Alphabet& alphabet, const Lexicon* lexicon, const Pattern* pattern,
                              Poll is_interrupted) {
  Builder(*this, alphabet, lexicon, pattern).build(is_interrupted);
  measure_distances();
  drop_dead_ends();
  assign_slots();
}

}  // namespace ctcfast::search
