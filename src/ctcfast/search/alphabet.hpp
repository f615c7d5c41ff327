// What the search knows of the text that classes write.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <vector>

namespace ctcfast::search {

// A number for each character, as runs of characters that have the same.
class CharacterMap {
 public:
  // The starts rise from 0.
  void assign(const std::vector<unsigned>& starts, const std::vector<int>& values) {
    starts_ = starts, values_ = values;
    for (char32_t character = 0; character < ascii_.size(); ++character) ascii_[character] = values[run_of(character)];
  }

  std::size_t run_of(char32_t character) const {
    return std::upper_bound(starts_.begin(), starts_.end(), character) - starts_.begin() - 1;
  }

  char32_t start_of(std::size_t run) const { return starts_[run]; }

  int operator[](char32_t character) const {
    return character < ascii_.size() ? ascii_[character] : values_[run_of(character)];
  }

 private:
  std::vector<unsigned> starts_;
  std::vector<int> values_;
  std::array<int, 128> ascii_;
};

// As `Kind` in characters.py.
enum Kind : char { kLetter, kSpace, kModifier, kHan, kAdjoining, kMark, kJoiner, kDigit };

struct Alphabet {
  std::vector<std::string> pieces;  // the UTF-8 that each class adds to a text
  std::vector<std::string> words;   // with pronunciations, the text is made of these instead. Each ends in a space.
  int blank;
  bool merges_gaps, unspaced;
  CharacterMap kinds;
};

}  // namespace ctcfast::search
