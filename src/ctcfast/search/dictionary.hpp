// A language model's words as the vocabulary spells them, read a letter at a time.
#pragma once

#include <cmath>
#include <deque>
#include <tuple>

#include "language_model.hpp"
#include "utf8.hpp"

namespace ctcfast::search {

// A trie in which a node's children lie side by side, so that a step costs one cache miss at most.
class Dictionary {
 public:
  static constexpr Id kStart = 0;

  // `spellings` has a line for each of `words`. Where several have one spelling, the first of the lowest rank has it.
  void fill(const LanguageModel& model, std::string_view spellings, const std::vector<Id>& words,
            const std::vector<int>& ranks) {
    std::u32string letters;
    for_each_character(spellings, [&](char32_t letter) { letters += letter; });
    std::vector<Entry> entries(words.size());
    for (std::size_t i = 0, begin = 0; i < words.size(); ++i) {
      const std::size_t end = letters.find(U'\n', begin);
      entries[i] = {std::u32string_view(letters).substr(begin, end - begin), words[i], ranks[i]};
      begin = end + 1;
    }
    std::stable_sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
      return std::tie(a.letters, a.rank) < std::tie(b.letters, b.rank);
    });
    add_nodes(entries);
    for (Id node = Id(nodes_.size()) - 1; node--;) {
      float& best = nodes_[node].best;
      if (nodes_[node].word != kNone) best = model.unigram(nodes_[node].word);
      for (Id child = nodes_[node].children; child < nodes_[node + 1].children; ++child)
        best = std::max(best, nodes_[child].best);
    }
  }

  // In these three, kNone is the node of letters that no word starts with.
  Id next(Id node, char32_t letter) const {
    if (node == kNone || !(nodes_[node].next_letters >> letter % 32 & 1)) return kNone;
    Id child = nodes_[node].children;
    for (Id count = nodes_[node + 1].children - child; count > 1; count -= count / 2)
      child += nodes_[child + count / 2].letter <= letter ? count / 2 : 0;
    __builtin_prefetch(&nodes_[nodes_[child].children]);  // for the next letter, some frames from now
    return nodes_[child].letter == letter ? child : kNone;
  }

  Id word(Id node) const { return node == kNone ? kNone : nodes_[node].word; }
  float best_unigram_below(Id node) const { return node == kNone ? -INFINITY : nodes_[node].best; }

 private:
  struct Entry {
    std::u32string_view letters;
    Id word;
    int rank;
  };

  struct Node {
    char32_t letter = 0;
    Id children = 0;                 // they end where those of the next node begin
    std::uint32_t next_letters = 0;  // a bit for each child's letter, modulo 32
    Id word = kNone;
    float best = -INFINITY;
  };

  // Breadth first. The entries are sorted, so those below a node are a range.
  void add_nodes(const std::vector<Entry>& entries) {
    struct Range {
      std::size_t begin, end, depth;
    };
    std::deque<Range> ranges{{0, entries.size(), 0}};
    nodes_.emplace_back();
    for (Id node = 0; !ranges.empty(); ++node, ranges.pop_front()) {
      auto [at, end, depth] = ranges.front();
      nodes_[node].children = Id(nodes_.size());
      for (; at < end && entries[at].letters.size() == depth; ++at)
        if (nodes_[node].word == kNone) nodes_[node].word = entries[at].word;
      while (at < end) {
        const std::size_t begin = at;
        const char32_t letter = entries[at].letters[depth];
        while (at < end && entries[at].letters[depth] == letter) ++at;
        ranges.push_back({begin, at, depth + 1});
        nodes_.push_back({letter});
        nodes_[node].next_letters |= 1u << letter % 32;
      }
    }
    nodes_.push_back({0, Id(nodes_.size())});
  }

  std::vector<Node> nodes_;
};

}  // namespace ctcfast::search
