// A language model's words as the vocabulary spells them, read a letter at a time.
#pragma once

#include <cmath>
#include <deque>
#include <tuple>
#include <unordered_map>

#include "language_model.hpp"
#include "utf8.hpp"

namespace ctcfast::search {

// A trie in which a node's children lie side by side. Letters are numbered as the most probable words bring them up,
// and for the first 31 a node's own bits say where the child is. So a step costs one cache miss at most.
class Dictionary {
 public:
  // The first is the node of letters that no word starts with.
  static constexpr Id kUnknown = 0, kStart = 1;

  // `spellings` has a line for each of `words`. Where several have one spelling, the first of the lowest rank has it.
  void fill(const LanguageModel& model, std::string_view spellings, const std::vector<Id>& words,
            const std::vector<int>& ranks) {
    std::u32string letters;
    for_each_character(spellings, [&](char32_t character) {
      letters += character == '\n' ? kNone : letters_.try_emplace(character, Id(letters_.size())).first->second;
    });
    std::vector<Entry> entries(words.size());
    for (std::size_t i = 0, begin = 0; i < words.size(); ++i) {
      const std::size_t end = letters.find(kNone, begin);
      entries[i] = {std::u32string_view(letters).substr(begin, end - begin), words[i], ranks[i]};
      begin = end + 1;
    }
    std::stable_sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
      return std::tie(a.letters, a.rank) < std::tie(b.letters, b.rank);
    });
    add_nodes(entries);
    for (Id node = Id(nodes_.size()) - 1; --node != kUnknown;) {
      float& best = nodes_[node].best;
      if (nodes_[node].word != kNone) best = model.unigram(nodes_[node].word);
      for (Id child = nodes_[node].children; child < nodes_[node + 1].children; ++child)
        best = std::max(best, nodes_[child].best);
    }
  }

  // kNone if no word has it.
  Id letter_of(char32_t character) const {
    const auto found = letters_.find(character);
    return found == letters_.end() ? kNone : found->second;
  }

  Id next(Id node, Id letter) const {
    const std::uint32_t bit = 1u << std::min(letter, kRare);
    const bool may_exist = nodes_[node].next_letters & bit;
    Id child = may_exist * (nodes_[node].children + count_bits(nodes_[node].next_letters & (bit - 1)));
    if (letter >= kRare && may_exist) {
      const auto end = letter_at_.begin() + nodes_[node + 1].children;
      const auto found = std::lower_bound(letter_at_.begin() + child, end, letter);
      child = found != end && *found == letter ? Id(found - letter_at_.begin()) : kUnknown;
    }
    __builtin_prefetch(nodes_.data() + nodes_[child].children);  // for the next letter, some frames from now
    return child;
  }

  Id word(Id node) const { return nodes_[node].word; }
  float best_unigram_below(Id node) const { return nodes_[node].best; }

 private:
  static constexpr Id kRare = 31;  // the letters from here on share a bit

  struct Entry {
    std::u32string_view letters;
    Id word;
    int rank;
  };

  struct Node {
    Id children = 0;                 // they end where those of the next node begin
    std::uint32_t next_letters = 0;  // a bit for each child's letter
    Id word = kNone;
    float best = -INFINITY;
  };

  // The built-in is a call into a library, unless the build may assume a recent CPU.
  static Id count_bits(std::uint32_t bits) {
    bits -= bits >> 1 & 0x55555555;
    bits = (bits & 0x33333333) + (bits >> 2 & 0x33333333);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f) * 0x01010101 >> 24;
  }

  // Breadth first. The entries are sorted, so those below a node are a range.
  void add_nodes(const std::vector<Entry>& entries) {
    struct Range {
      std::size_t begin, end, depth;
    };
    std::deque<Range> ranges{{0, entries.size(), 0}};
    nodes_.resize(2);
    letter_at_.resize(2);
    for (Id node = kStart; !ranges.empty(); ++node, ranges.pop_front()) {
      auto [at, end, depth] = ranges.front();
      nodes_[node].children = Id(nodes_.size());
      for (; at < end && entries[at].letters.size() == depth; ++at)
        if (nodes_[node].word == kNone) nodes_[node].word = entries[at].word;
      while (at < end) {
        const std::size_t begin = at;
        const Id letter = entries[at].letters[depth];
        while (at < end && entries[at].letters[depth] == letter) ++at;
        ranges.push_back({begin, at, depth + 1});
        nodes_.emplace_back();
        letter_at_.push_back(letter);
        nodes_[node].next_letters |= 1u << std::min(letter, kRare);
      }
    }
    nodes_.push_back({Id(nodes_.size())});
    const std::vector<Node> grown = std::exchange(nodes_, {});
    reserve_huge(nodes_, grown.size());
    nodes_.assign(grown.begin(), grown.end());
  }

  std::unordered_map<char32_t, Id> letters_;
  std::vector<Node> nodes_;
  std::vector<Id> letter_at_;  // by node
};

}  // namespace ctcfast::search
