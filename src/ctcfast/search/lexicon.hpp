// The texts that consist of listed entries, as an automaton over bytes.
#pragma once

#include <bitset>
#include <string>
#include <unordered_map>

#include "trie.hpp"

namespace ctcfast::search {

class Lexicon {
 public:
  // Entries hang from roots, by what they may follow. An end of an entry is "open" if it needs no gap.
  enum Root : char {
    kClosedWords = 1,
    kOpenWords = 2,
    kMarks = 4,          // and the gap, once there has been a word
    kLeadingMarks = 8,   // before that
    kInnerJoiners = 16,  // which stand only between two words
  };

  // With "new", "york" and "new york" listed, a text can be at several places at once.
  struct State {
    std::u32string nodes;  // within entries, the one that began first in front
    char roots = kClosedWords | kOpenWords | kLeadingMarks;
    bool is_empty = true, at_gap = true;

    bool is_complete() const { return is_empty || roots & kMarks; }
  };

  Lexicon() {
    for (int root = 0; root < kRoots; ++root) trie_.add(kRoot, root);
    add_mark(" ");
  }

  void add(const std::string& entry, bool open_start, bool open_end) {
    trie_[add_below(open_start ? kOpenWords : kClosedWords, entry)].then |= after_word(open_end);
  }

  // The lexicon doesn't go on from its end by itself, since each of the words that sound so is a way of its own.
  void add_pronunciation(const std::string& entry, bool open_start, bool open_end, Id word) {
    std::vector<Word>& words = words_[add_below(open_start ? kOpenWords : kClosedWords, entry)];
    words.push_back({word, {{}, after_word(open_end), false, false}});
  }

  void add_mark(const std::string& mark) {
    trie_[add_below(kMarks, mark)].then = kClosedWords | kOpenWords | kMarks;
    trie_[add_below(kLeadingMarks, mark)].then = kClosedWords | kOpenWords | kLeadingMarks;
  }

  // An apostrophe or a hyphen that no entry has. It may stand within an entry, or between two.
  void add_joiner(char joiner) {
    trie_[add_below(kInnerJoiners, {joiner})].then = kClosedWords;
    is_joiner_[std::uint8_t(joiner)] = true;
  }

  // Is quick, and false for most bytes that `step` would refuse.
  bool may_take(const State& state, std::uint8_t byte) const {
    if (state.roots || state.nodes.size() > 1 || state.at_gap || is_joiner_[byte]) return true;
    return trie_[state.nodes[0] & ~kPassed].next_bytes >> byte % 64 & 1;
  }

  // False if no text goes on like this.
  bool step(State& state, std::uint8_t byte) const {
    if (byte == ' ' && state.at_gap) return true;
    State next{{}, 0, false, byte == ' '};
    const auto follow = [&](Id node, Id passed) {
      const Id child = trie_[node].next_bytes >> byte % 64 & 1 ? trie_.child(node, byte) : kNone;
      if (child == kNone) return;
      if (trie_[child].next_bytes || words_.count(child)) next.nodes += child | passed;
      next.roots |= trie_[child].then;
    };
    for (const Id node : state.nodes) {
      follow(node & ~kPassed, node & kPassed);
      if (!is_joiner_[byte] || node & kPassed) continue;
      // Where an entry could also end, each way doubles the states. So only "can't" is allowed both, and only once.
      if (!trie_[node].then) next.nodes += node;
      if (trie_[node].then && byte == '\'') next.nodes += node | kPassed;
    }
    for (int root = 0; root < kRoots; ++root)
      if (state.roots >> root & 1) follow(1 + root, 0);
    state = std::move(next);
    return state.roots || !state.nodes.empty();
  }

  struct Word {
    Id word;
    State then;
  };

  // Calls `body(word)` for those whose pronunciation ends here.
  template <class Body>
  void for_each_word(const State& state, Body body) const {
    for (const Id node : state.nodes)
      if (const auto found = words_.find(node); found != words_.end())
        for (const Word& word : found->second) body(word);
  }

 private:
  static constexpr int kRoots = 5;
  static constexpr Id kPassed = 1u << 31;  // marks a node of an entry in which an apostrophe was passed over

  struct Entry {
    std::uint64_t next_bytes = 0;  // a bit for each child's byte, modulo 64
    char then = 0;                 // if an entry ends here, the roots that may follow it
  };

  static char after_word(bool open_end) { return kOpenWords | kMarks | (open_end ? kClosedWords : kInnerJoiners); }

  Id add_below(Root root, const std::string& entry) {
    Id node = 1 + __builtin_ctz(root);
    for (const std::uint8_t byte : entry) {
      trie_[node].next_bytes |= std::uint64_t(1) << byte % 64;
      node = trie_.add(node, byte);
    }
    return node;
  }

  Trie<Entry> trie_;
  std::unordered_map<Id, std::vector<Word>> words_;  // by node
  std::bitset<256> is_joiner_;
};

}  // namespace ctcfast::search
