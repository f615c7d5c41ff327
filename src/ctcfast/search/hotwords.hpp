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
  explicit Hotwords(const std::vector<std::string>& phrases) {
    for (const std::string& phrase : phrases) add(phrase);
    link();
  }

  Id next(Id node, char32_t character) const {
    for (;; node = trie_[node].fallback) {
      if (const Id child = trie_.child(node, character); child != kNone) return child;
      if (node == kRoot) return kRoot;
    }
  }

  // The phrases that end here.
  int matches(Id node) const { return trie_[node].matches; }

  // How far the most advanced of the unfinished phrases has come, from 0 to 1.
  float progress(Id node) const { return trie_[node].progress; }

 private:
  struct State {
    Id fallback = kRoot;  // the longest proper suffix that is in the trie
    int depth = 0, matches = 0;
    float progress = 0;
  };

  void add(const std::string& phrase) {
    Id node = kRoot;
    for_each_character(phrase, [&](char32_t character) {
      const int depth = trie_[node].depth + 1;
      node = trie_.add(node, character);
      trie_[node].depth = depth;
    });
    trie_[node].matches = 1;
    const int opening = phrase[0] == ' ', length = trie_[node].depth - opening;  // every word starts with that space
    while ((node = trie_.parent(node)) != kRoot)
      trie_[node].progress = std::max(trie_[node].progress, float(trie_[node].depth - opening) / length);
  }

  void link() {
    std::vector<Id> by_depth(trie_.size());
    std::iota(by_depth.begin(), by_depth.end(), kRoot);
    std::sort(by_depth.begin(), by_depth.end(), [&](Id a, Id b) { return trie_[a].depth < trie_[b].depth; });
    for (const Id node : by_depth) {
      State& state = trie_[node];
      if (state.depth < 2) continue;
      state.fallback = next(trie_[trie_.parent(node)].fallback, trie_.symbol(node));
      state.matches += trie_[state.fallback].matches;
      state.progress = std::max(state.progress, trie_[state.fallback].progress);
    }
  }

  Trie<State> trie_;
};

}  // namespace ctcfast::search
