// Finds phrases in a text that comes a character at a time: the automaton of Aho and Corasick.
#pragma once

#include <numeric>
#include <string>

#include "trie.hpp"
#include "utf8.hpp"

namespace ctcfast::search {

class Hotwords {
 public:
  // A phrase has one space at each edge of a word, its own two ends included if it has to match whole words.
  Hotwords(const std::vector<std::string>& phrases, const std::vector<double>& weights)
      : heaviest(*std::max_element(weights.begin(), weights.end())) {
    for (std::size_t at = 0; at < phrases.size(); ++at) add(phrases[at], weights[at]);
    link();
  }

  const double heaviest;

  Id next(Id node, char32_t character) const {
    for (;; node = trie_[node].fallback) {
      if (const Id child = trie_.child(node, character); child != kNone) return child;
      if (node == kRoot) return kRoot;
    }
  }

  // The weights of the phrases that end here, together.
  double bonus(Id node) const { return trie_[node].bonus; }

  // The most that an unfinished phrase's weight comes to, in proportion to how much of it is there. At least 0.
  float share(Id node) const { return trie_[node].share; }

 private:
  struct State {
    Id fallback = kRoot;  // the longest proper suffix that is in the trie
    int depth = 0;
    double bonus = 0;
    float share = 0;
  };

  void add(const std::string& phrase, double weight) {
    Id node = kRoot;
    for_each_character(phrase, [&](char32_t character) {
      const int depth = trie_[node].depth + 1;
      node = trie_.add(node, character);
      trie_[node].depth = depth;
    });
    trie_[node].bonus = weight;
    const int opening = phrase[0] == ' ', length = trie_[node].depth - opening;  // every word starts with that space
    while ((node = trie_.parent(node)) != kRoot)
      trie_[node].share = std::max(trie_[node].share, float(weight * (trie_[node].depth - opening) / length));
  }

  void link() {
    std::vector<Id> by_depth(trie_.size());
    std::iota(by_depth.begin(), by_depth.end(), kRoot);
    std::sort(by_depth.begin(), by_depth.end(), [&](Id a, Id b) { return trie_[a].depth < trie_[b].depth; });
    for (const Id node : by_depth) {
      State& state = trie_[node];
      if (state.depth < 2) continue;
      state.fallback = next(trie_[trie_.parent(node)].fallback, trie_.symbol(node));
      state.bonus += trie_[state.fallback].bonus;
      state.share = std::max(state.share, trie_[state.fallback].share);
    }
  }

  Trie<State> trie_;
};

}  // namespace ctcfast::search
