// What the search asks of a language model. Scores are natural logarithms.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "id_table.hpp"

namespace ctcfast::search {

constexpr double kLn10 = 2.302585092994046;

// What the model remembers of the words so far. Only the model knows how to read it.
using Context = std::array<Id, 5>;
constexpr Context kNoContext{kNone, kNone, kNone, kNone, kNone};

class WordList {
 public:
  Id size() const { return Id(ends_.size() - 1); }
  std::string_view operator[](Id id) const { return {text_.data() + ends_[id], ends_[id + 1] - ends_[id]}; }

  Id find(std::string_view word) const {
    return table_.find(hash(word), [&](Id id) { return (*this)[id] == word; });
  }

  Id add(std::string_view word) {
    text_ += word;
    ends_.push_back(text_.size());
    return table_.add(hash(word), [&](Id id) { return hash((*this)[id]); });
  }

 private:
  static Hash hash(std::string_view word) {
    Hash hash = 0;
    for (const char byte : word) hash = (hash + std::uint8_t(byte)) * 0x100000001b3;
    return mix(0, hash);
  }

  std::string text_;
  std::vector<std::size_t> ends_{0};
  IdTable table_;
};

class LanguageModel {
 public:
  // An unknown word is the model's <unk>, and then each of its letters. Without that second cost, a search would
  // gain by gluing several words into one.
  static constexpr double kUnknownLetter = -2;
  // For <unk> in a model that has none, or that rules it out.
  static constexpr float kUnknownWord = -15;
  // ARPA files write -99 for the base-10 logarithm of 0.
  static constexpr float kNever = -99 * kLn10;

  virtual ~LanguageModel() = default;

  // Scores a word, and moves the context on.
  virtual float next(Context& context, Id word) const = 0;

  // The word's score with no context.
  virtual float unigram(Id word) const = 0;

  float sentence_end(Context context) const { return end == kNone ? 0 : next(context, end); }

  int order = 0;
  WordList words;
  Id unknown = kNone, end = kNone;  // every model has the first
  float unknown_score = 0;          // and this is its unigram
  Context start = kNoContext;
};

}  // namespace ctcfast::search
