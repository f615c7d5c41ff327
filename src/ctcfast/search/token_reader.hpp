// Scores a text with a language model over the vocabulary's own tokens.
#pragma once

#include <memory>

#include "prefix.hpp"

namespace ctcfast::search {

struct TokenReader {
  // A mark that the model lacks costs nothing, and such a digit as much as one of ten. Neither is in a context.
  static constexpr Id kGap = kNone - 1, kMark = kNone - 2, kDigit = kNone - 3;

  std::shared_ptr<const LanguageModel> model;
  std::vector<Id> words;  // by class: the model's word, kNone for an unknown one, or one of those above
  Id gap = kNone;         // its word for a gap, if it has one
  bool leading_gap = false, trailing_gap = false;

  // A gap is scored once a word follows it, so that spare gaps cost nothing.
  void read(Prefix& prefix, int label, bool starts_with_gap) const {
    if (words[label] == kGap) {
      prefix.gap_is_unscored = gap != kNone && (prefix.text || leading_gap);
      Context context = prefix.context;
      prefix.lm_guess = prefix.gap_is_unscored ? model->next(context, gap) : 0;
      return;
    }
    if (words[label] == kMark || words[label] == kDigit) {
      prefix.lm -= words[label] == kDigit ? kLn10 : 0;
      return;
    }
    const auto score = [&](Id word) {
      prefix.lm += model->next(prefix.context, word == kNone ? model->unknown : word);
      prefix.reading = mix(prefix.reading, word);
    };
    if (prefix.gap_is_unscored && !starts_with_gap) score(gap);
    score(words[label]);
    prefix.gap_is_unscored = false;
    prefix.lm_guess = 0;
  }

  void finish(Prefix& prefix) const {
    if (trailing_gap && gap != kNone && prefix.text) prefix.lm += model->next(prefix.context, gap);
  }
};

}  // namespace ctcfast::search
