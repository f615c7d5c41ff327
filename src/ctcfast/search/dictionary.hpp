// A language model's words as the vocabulary spells them, read a letter at a time.
#pragma once

#include <cmath>

#include "language_model.hpp"
#include "trie.hpp"
#include "utf8.hpp"

namespace ctcfast::search {

class Dictionary {
 public:
  // Where several words have one spelling, the first has it.
  void add(std::string_view spelling, Id word, float unigram) {
    Id node = kRoot;
    for_each_character(spelling, [&](char32_t letter) { node = trie_.add(node, letter); });
    if (trie_[node].word != kNone) return;
    trie_[node].word = word;
    for (; node != kNone && trie_[node].best < unigram; node = trie_.parent(node)) trie_[node].best = unigram;
  }

  // In these three, kNone is the node of letters that no word starts with.
  Id next(Id node, char32_t letter) const { return node == kNone ? kNone : trie_.child(node, letter); }
  Id word(Id node) const { return node == kNone ? kNone : trie_[node].word; }
  float best_unigram_below(Id node) const { return node == kNone ? -INFINITY : trie_[node].best; }

 private:
  struct Entry {
    Id word = kNone;
    float best = -INFINITY;
  };

  Trie<Entry> trie_;
};

}  // namespace ctcfast::search
