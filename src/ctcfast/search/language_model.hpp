// What the search asks of a language model. Scores are natural logarithms.
#pragma once

#include <array>
#include <cmath>
#include <string>
#include <string_view>
#include <utility>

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
  // ARPA files write -99 for the base-10 logarithm of 0.
  static constexpr float kNever = -99 * kLn10;

  virtual ~LanguageModel() = default;

  // Scores a word, and moves the context on.
  virtual float next(Context& context, Id word) const = 0;

  // Starts to fetch what `next` would read.
  virtual void prefetch(const Context&, Id /*word*/) const {}

  // The word's score with no context.
  virtual float unigram(Id word) const = 0;

  // Scores a word of a sentence, where kNone is an unknown one of so many letters.
  double next_word(Context& context, bool& after_unknown, Id word, int letters) const {
    const double score = next(context, word == kNone ? unknown : word);
    const bool is_in_run = std::exchange(after_unknown, word == kNone);
    return word == kNone ? unknown_word(score, is_in_run, letters) : score;
  }

  // An unknown word is the model's <unk>, and then each of its letters, or it would swallow its known neighbours. A run
  // of them is one <unk>, with its gaps as letters, or a search would gain by gluing them together.
  template <class Score>
  static Score unknown_word(Score as_unk, bool is_in_run, int letters) {
    constexpr Score kLetter = -2;
    return (is_in_run ? kLetter : as_unk) + kLetter * letters;
  }

  float sentence_end(Context context) const { return end == kNone ? 0 : next(context, end); }

  int order = 0;
  WordList words;
  Id unknown = kNone, end = kNone;  // every model has the first
  float unknown_score = 0;          // and this is its unigram
  Context start = kNoContext;

 protected:
  // For a model that has no <unk>, or rules it out. By Zipf's law, the words that it lacks are together about as
  // probable as if all of its own were as rare as its rarest.
  float estimate_unknown() const {
    double rarest = 0;
    for (Id word = 0; word < words.size(); ++word)
      if (unigram(word) > kNever) rarest = std::min<double>(rarest, unigram(word));
    return float(std::clamp(rarest + std::log(words.size()), -15.0, -5.0));
  }
};

}  // namespace ctcfast::search
