// All that a text scores apart from its sound: the language model, the word bonus and hotwords.
#pragma once

#include <memory>

#include "alphabet.hpp"
#include "constraint.hpp"
#include "dictionary.hpp"
#include "hotwords.hpp"

namespace ctcfast::search {

// What is remembered of a text. The text itself is only in the trace.
struct Prefix {
  Hash text = 0;             // without the gaps at its end; 0 while it is empty
  Hash with_gaps = 0;        // with them
  Hash split = 0;            // the tokens that a model over tokens has scored
  std::uint64_t recent = 0;  // a byte of each of the last eight characters
  Utf8 partial;
  bool after_space = false, after_han = false, gap_is_unscored = false, after_unknown = false;

  int words = 0, letters = 0;        // the words begun, and the letters of the unfinished one
  Id spelling = Dictionary::kStart;  // that word
  Context context = kNoContext;
  double lm = 0, lm_guess = 0;  // the model's score so far, and a guess at that of what is unfinished

  Id hotword = kRoot;
  double bonus = 0;   // of the hotwords so far
  double refund = 0;  // what the unfinished one will get back of the model's cost

  Id state = 0;  // in the constraint
};

// How a model over tokens names the classes.
struct Units {
  std::vector<Id> words;  // by class: a word, kNone for an unknown one, or kGap
  static constexpr Id kGap = kNone - 1;
  Id gap = kNone;  // the model's word for a gap, if it has one
  bool leading_gap = false, trailing_gap = false;
};

struct Scorer {
  // A word of a hotword is charged no more than this, which is the score of a rare word.
  static constexpr double kHotwordFloor = -14;
  // An unfinished hotword is credited with this much of its share. More would let chance beginnings fill the beam.
  static constexpr double kHotwordAdvance = 0.5;

  std::shared_ptr<const Alphabet> alphabet;
  std::shared_ptr<const LanguageModel> model;    // this and the pointers below may be null
  std::shared_ptr<const Dictionary> dictionary;  // a model has either this or `units`
  std::shared_ptr<const Units> units;
  std::shared_ptr<const Hotwords> hotwords;
  std::shared_ptr<const Constraint> constraint;
  double lm_weight = 0, word_bonus = 0, hotword_weight = 0;  // each stays 0 without its model or hotwords

  Prefix start() const {
    Prefix prefix;
    if (model) prefix.context = model->start;
    if (hotwords) prefix.hotword = hotwords->next(kRoot, ' ');
    return prefix;
  }

  // False if the constraint rules the label out.
  bool extend(Prefix& prefix, int label) const {
    const std::string& piece = alphabet->pieces[label];
    if (piece.empty()) return true;
    if (constraint && (prefix.state = constraint->next(prefix.state, label)) == kNone) return false;
    if (units) add_unit(prefix, units->words[label], piece[0] == ' ');
    for (const char byte : piece) prefix.partial.read(byte, [&](char32_t character) { add(prefix, character); });
    return true;
  }

  // What the search adds to the acoustic score. Its guesses at unfinished words are what make a narrow beam enough.
  double estimate(const Prefix& prefix) const {
    const double progress = hotwords ? hotwords->progress(prefix.hotword) : 0;
    const double refund = progress > 0 ? prefix.refund + excess(prefix.lm_guess) : 0;
    return earned(prefix) + lm_weight * (prefix.lm_guess + refund) + hotword_weight * kHotwordAdvance * progress;
  }

  // Ends the text, after which `earned` is all of its score.
  void finish(Prefix& prefix) const {
    prefix.partial.finish([&](char32_t character) { add(prefix, character); });
    add(prefix, ' ');
    if (units && units->trailing_gap && units->gap != kNone && prefix.text)
      prefix.lm += model->next(prefix.context, units->gap);
    if (model) prefix.lm += model->sentence_end(prefix.context);
  }

  double earned(const Prefix& prefix) const { return lm_weight * prefix.lm + word_bonus * prefix.words + prefix.bonus; }

  // Equal for one text, however its gaps and subwords were spelt.
  static Hash identity(const Prefix& prefix) {
    return mix(mix(prefix.with_gaps, prefix.partial.packed() << 1 | prefix.gap_is_unscored), prefix.split);
  }

  // Equal for texts that would score alike from here on, but for what the model remembers of earlier words. They also
  // have to end alike, or one might still pass its paths on to a longer form of the other.
  Hash future(const Prefix& prefix) const {
    const bool is_in_word = dictionary && prefix.spelling != kNone;
    const Hash ending =
        mix(is_in_word ? prefix.spelling : prefix.recent, prefix.partial.packed() << 1 | prefix.gap_is_unscored);
    return mix(ending, pair_of(prefix.state, prefix.hotword));
  }

  static bool have_one_past(const Prefix& a, const Prefix& b) {
    return a.recent == b.recent && a.context == b.context && a.after_unknown == b.after_unknown;
  }

 private:
  void add(Prefix& prefix, char32_t character) const {
    if (character == Utf8::kBad) character = 0xfffd;
    const Kind kind = alphabet->kind_of(character);
    const bool at_gap = prefix.text != prefix.with_gaps || !prefix.text;
    const bool at_han_edge = kind == kHan || (prefix.after_han && kind != kModifier);
    if (!at_gap && (kind == kSpace || at_han_edge)) {
      if (kind == kSpace || alphabet->unspaced) end_word(prefix);
      if (hotwords) match(prefix, ' ');
    }
    const bool is_spare = !prefix.text || (alphabet->merges_gaps && character == ' ' && prefix.after_space);
    if (kind == kSpace && is_spare) return;

    prefix.with_gaps = mix(prefix.with_gaps, character) | 1;
    prefix.recent = prefix.recent << 8 | (character & 0xff);
    prefix.after_space = character == ' ';
    prefix.after_han = kind == kHan || (prefix.after_han && kind == kModifier);
    if (kind == kSpace) return;
    prefix.text = prefix.with_gaps;
    add_letter(prefix, character);
    if (hotwords) match(prefix, character);
  }

  void add_letter(Prefix& prefix, char32_t letter) const {
    prefix.words += prefix.letters++ == 0;
    if (!dictionary) return;
    prefix.spelling = dictionary->next(prefix.spelling, letter);
    // Charged in full at its first odd letter, a dear <unk> would be pruned before the sound could pay for it.
    const double as_unk = std::max(model->unknown_score, -15.0f);
    const double as_unknown = model->unknown_word(as_unk, prefix.after_unknown, prefix.letters);
    prefix.lm_guess = std::max<double>(dictionary->best_unigram_below(prefix.spelling), as_unknown);
  }

  void end_word(Prefix& prefix) const {
    if (dictionary) {
      const Id word = dictionary->word(prefix.spelling);
      const double score = model->next_word(prefix.context, prefix.after_unknown, word, prefix.letters);
      if (hotwords && hotwords->progress(prefix.hotword) > 0) prefix.refund += excess(score);
      prefix.lm += score;
      prefix.lm_guess = 0;
    }
    prefix.letters = 0;
    prefix.spelling = Dictionary::kStart;
  }

  double excess(double word_score) const {
    return dictionary && hotword_weight > 0 ? std::max(0.0, kHotwordFloor - word_score) : 0;
  }

  void match(Prefix& prefix, char32_t character) const {
    prefix.hotword = hotwords->next(prefix.hotword, character);
    const int matches = hotwords->matches(prefix.hotword);
    if (matches) prefix.bonus += hotword_weight * matches + lm_weight * prefix.refund;
    if (matches || hotwords->progress(prefix.hotword) == 0) prefix.refund = 0;
  }

  // A gap is scored once a word follows it, so that spare gaps cost nothing.
  void add_unit(Prefix& prefix, Id unit, bool starts_with_gap) const {
    if (unit == Units::kGap) {
      prefix.gap_is_unscored = units->gap != kNone && (prefix.text || units->leading_gap);
      Context context = prefix.context;
      prefix.lm_guess = prefix.gap_is_unscored ? model->next(context, units->gap) : 0;
      return;
    }
    const auto score = [&](Id word) {
      prefix.lm += model->next(prefix.context, word == kNone ? model->unknown : word);
      prefix.split = mix(prefix.split, word);
    };
    if (prefix.gap_is_unscored && !starts_with_gap) score(units->gap);
    score(unit);
    prefix.gap_is_unscored = false;
    prefix.lm_guess = 0;
  }
};

}  // namespace ctcfast::search
