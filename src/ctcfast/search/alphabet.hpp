// What the search knows of a vocabulary.
#pragma once

#include <algorithm>
#include <string>
#include <vector>

namespace ctcfast::search {

// A number for each character, as runs of characters that have the same.
struct CharacterMap {
  std::vector<unsigned> starts;  // rising, from 0
  std::vector<int> values;

  std::size_t run_of(char32_t character) const {
    return std::upper_bound(starts.begin(), starts.end(), character) - starts.begin() - 1;
  }

  int operator[](char32_t character) const { return values[run_of(character)]; }
};

// A modifier belongs to the Han or kana character before it.
enum Kind { kLetter, kSpace, kHan, kModifier };

struct Alphabet {
  std::vector<std::string> pieces;  // the UTF-8 that each class adds to a text
  int blank;
  bool merges_gaps, unspaced;
  CharacterMap kinds;

  Kind kind_of(char32_t character) const {
    if (' ' <= character && character < 0x7f) return character == ' ' ? kSpace : kLetter;
    return Kind(kinds[character]);
  }
};

}  // namespace ctcfast::search
