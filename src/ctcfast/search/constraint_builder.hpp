// Explores the states of a constraint that tokens can reach, by walking a trie of the tokens' bytes from each.
#pragma once

#include <deque>
#include <memory>

#include "constraint.hpp"
#include "lexicon.hpp"
#include "pattern.hpp"

namespace ctcfast::search {

class ConstraintBuilder {
 public:
  // Is asked now and then whether to give up.
  using Poll = bool (*)();

  // The lexicon or the pattern may be null. `keys` has what each class is to the lexicon.
  static std::shared_ptr<Constraint> build(const Alphabet& alphabet, const Lexicon* lexicon,
                                           const std::vector<std::string>& keys, const Pattern* pattern,
                                           Poll is_interrupted) {
    const auto graph = std::make_shared<Constraint>();
    ConstraintBuilder(*graph, alphabet, lexicon, keys, pattern).explore(is_interrupted);
    graph->measure_distances();
    graph->drop_dead_ends();
    graph->assign_slots();
    return graph;
  }

 private:
  static constexpr std::size_t kMostStates = 1 << 23, kMostArcs = 1 << 25;

  struct Place {
    Lexicon::State lexicon;
    Pattern::State pattern;

    std::u32string key() const {
      const std::uint64_t rest = std::uint64_t(pattern.node) << 46 | pattern.partial.packed() << 7 |
                                 lexicon.roots << 2 | lexicon.is_empty << 1 | lexicon.at_gap;
      return lexicon.nodes + std::u32string{char32_t(rest), char32_t(rest >> 32)};
    }
  };

  struct Tokens {
    std::vector<int> labels;  // that end here
    std::vector<Id> children;
  };

  ConstraintBuilder(Constraint& graph, const Alphabet& alphabet, const Lexicon* lexicon,
                    const std::vector<std::string>& keys, const Pattern* pattern)
      : graph_(graph), alphabet_(alphabet), lexicon_(lexicon), keys_(keys), pattern_(pattern) {
    const std::vector<std::string>& pieces = lexicon ? keys : alphabet.pieces;
    for (std::size_t label = 0; label < pieces.size(); ++label) add_token(pieces[label], int(label));
  }

  void add_token(std::string_view piece, int label) {
    if (piece.empty()) return;
    Id node = kRoot;
    for (const char byte : piece) {
      const Id known = tokens_.size(), child = tokens_.add(node, std::uint8_t(byte));
      if (child == known) tokens_[node].children.push_back(child);
      node = child;
    }
    tokens_[node].labels.push_back(label);
  }

  void explore(Poll is_interrupted) {
    std::vector<Constraint::Arc>& arcs = graph_.arcs_;
    for (state_of(Place{}); !unexplored_.empty(); unexplored_.pop_front()) {
      if (graph_.states_.size() % 1024 == 1023 && is_interrupted()) throw std::runtime_error("interrupted");
      const Place place = unexplored_.front();
      const Lexicon::State& entries = place.lexicon;
      const Id begin = Id(arcs.size());
      Id fallback = kNone;
      Place oldest = place;
      if (entries.nodes.size() + (entries.roots != 0) > 1) {
        Place rest = place;
        rest.lexicon.nodes.erase(0, 1);
        fallback = state_of(rest);
        oldest.lexicon.nodes.resize(1);
        oldest.lexicon.roots = 0;
      }
      for_each_label(oldest, [&](int label, const Place& reached) {
        Place target = reached;
        if (fallback != kNone) {
          target.lexicon = entries;
          for (const char byte : keys_[label]) lexicon_->step(target.lexicon, std::uint8_t(byte));
        }
        add_arcs(label, target);
      });
      const auto by_label = [](const Constraint::Arc& a, const Constraint::Arc& b) {
        return std::pair(a.label, a.word) < std::pair(b.label, b.word);
      };
      std::sort(arcs.begin() + begin, arcs.end(), by_label);
      const bool accepting = (!lexicon_ || entries.is_complete()) && (!pattern_ || pattern_->accepts(place.pattern));
      graph_.states_.push_back({begin, Id(arcs.size()), fallback, accepting, entries.nodes.empty()});
    }
  }

  // Calls `body(label, place)` for those that the lexicon can take, or without one the pattern.
  template <class Body>
  void for_each_label(const Place& start, Body body) {
    for (to_visit_.emplace_back(start, kRoot); !to_visit_.empty();) {
      const auto [place, node] = std::move(to_visit_.back());
      to_visit_.pop_back();
      for (const int label : tokens_[node].labels) body(label, place);
      for (const Id child : tokens_[node].children) {
        const std::uint8_t byte = std::uint8_t(tokens_.symbol(child));
        if (lexicon_ && !lexicon_->may_take(place.lexicon, byte)) continue;
        Place next = place;
        if (lexicon_ ? lexicon_->step(next.lexicon, byte) : pattern_->step(next.pattern, byte))
          to_visit_.emplace_back(std::move(next), child);
      }
    }
  }

  // With a lexicon, the pattern has yet to read what the label writes.
  void add_arcs(int label, const Place& target) {
    const auto add = [&](Place place, std::string_view written, Id word) {
      if (lexicon_ && pattern_)
        for (const char byte : written)
          if (!pattern_->step(place.pattern, std::uint8_t(byte))) return;
      graph_.arcs_.push_back({label, state_of(place), word, 0});
    };
    if (alphabet_.words.empty()) return add(target, alphabet_.pieces[label], kNone);
    add(target, "", kNone);
    lexicon_->for_each_word(target.lexicon, [&](const Lexicon::Word& ended) {
      add({ended.then, target.pattern}, alphabet_.words[ended.word], ended.word);
    });
  }

  Id state_of(const Place& place) {
    const auto [entry, is_new] = ids_.try_emplace(place.key(), Id(ids_.size()));
    if (is_new) unexplored_.push_back(place);
    if (ids_.size() > kMostStates || graph_.arcs_.size() > kMostArcs)
      throw std::invalid_argument("spelling it with this vocabulary takes more than 2^23 states or 2^25 transitions");
    return entry->second;
  }

  Constraint& graph_;
  const Alphabet& alphabet_;
  const Lexicon* const lexicon_;
  const std::vector<std::string>& keys_;
  const Pattern* const pattern_;
  Trie<Tokens> tokens_;
  std::unordered_map<std::u32string, Id> ids_;
  std::deque<Place> unexplored_;
  std::vector<std::pair<Place, Id>> to_visit_;
};

}  // namespace ctcfast::search
