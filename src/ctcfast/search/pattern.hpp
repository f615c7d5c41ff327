// A regular expression's automaton over characters, run on bytes.
#pragma once

#include "alphabet.hpp"
#include "utf8.hpp"

namespace ctcfast::search {

struct Pattern {
  struct State {
    int node = 0;
    Utf8 partial;
  };

  CharacterMap symbols;    // characters that the expression can't tell apart are one symbol
  std::vector<int> table;  // the next node by node and symbol, or -1
  std::vector<bool> accepting;

  bool accepts(const State& state) const { return accepting[state.node] && !state.partial.missing; }

  // False if no text goes on like this.
  bool step(State& state, std::uint8_t byte) const {
    const std::size_t width = table.size() / accepting.size();
    state.partial.read(byte, [&](char32_t character) {
      const bool is_dead = state.node < 0 || character == Utf8::kBad;
      state.node = is_dead ? -1 : table[state.node * width + symbols[character]];
    });
    if (state.partial.missing) forget_detail(state.partial);
    return state.node >= 0;
  }

 private:
  // There are 17,000 ways to begin a character. Those that can only end in one run of symbols become one.
  void forget_detail(Utf8& partial) const {
    const int shift = 6 * partial.missing;
    const char32_t first = partial.bits << shift, spread = (1 << shift) - 1;
    const std::size_t run = symbols.run_of(first);
    if (run == symbols.run_of(first + spread)) partial.bits = (symbols.start_of(run) + spread) >> shift;
  }
};

}  // namespace ctcfast::search
