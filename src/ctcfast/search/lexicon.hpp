// The texts that consist of listed words and phrases, as an automaton over bytes.
#pragma once

#include <string>

#include "trie.hpp"

namespace ctcfast::search {

class Lexicon {
 public:
  // With "new", "york" and "new york" listed, a text can be at several places at once.
  struct State {
    std::u32string nodes{char32_t(kRoot)};  // in rising order
    bool complete = true, at_gap = true;
  };

  // An end of an entry is `open` if it needs no gap, being a character of an unspaced script.
  void add(const std::string& entry, bool open_start, bool open_end) {
    add_below(kRoot, entry, open_end);
    if (open_start) add_below(open_root_, entry, open_end);
  }

  // False if no text goes on like this.
  bool step(State& state, std::uint8_t byte) const {
    if (byte == ' ' && state.at_gap) return true;
    State next{{}, byte == ' ' && state.complete, byte == ' '};
    if (next.complete) next.nodes += kRoot;
    for (const Id node : state.nodes) {
      const Id child = trie_.child(node, byte);
      if (child == kNone) continue;
      const Entry& entry = trie_[child];
      if (entry.goes_on) next.nodes += child;
      if (entry.then != kNone && trie_[entry.then].goes_on) next.nodes += entry.then;
      next.complete |= entry.then != kNone;
    }
    std::sort(next.nodes.begin(), next.nodes.end());
    next.nodes.erase(std::unique(next.nodes.begin(), next.nodes.end()), next.nodes.end());
    state = std::move(next);
    return state.complete || !state.nodes.empty();
  }

 private:
  struct Entry {
    bool goes_on = false;
    Id then = kNone;  // if an entry ends here, the root of those that may follow it with no gap
  };

  void add_below(Id node, const std::string& entry, bool open_end) {
    for (const char byte : entry) {
      trie_[node].goes_on = true;
      node = trie_.add(node, std::uint8_t(byte));
    }
    trie_[node].then = open_end ? kRoot : open_root_;
  }

  Trie<Entry> trie_;
  const Id open_root_ = trie_.add(kNone, 1);
};

}  // namespace ctcfast::search
