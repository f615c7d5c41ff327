// Finds a language model's words in a text that comes a character at a time.
//
// Between gaps there may be several words: in a script without spaces, or around punctuation. Where a word may either
// end or go on, the text gets a reading for each, and the search finds the best.
#pragma once

#include <memory>

#include "dictionary.hpp"
#include "prefix.hpp"

namespace ctcfast::search {

struct WordReader {
  // What a run of numbers costs if the model has none, which is about what a word does.
  static constexpr double kNumber = -6;

  std::shared_ptr<const LanguageModel> model;
  Dictionary dictionary;
  CharacterMap kinds;   // to this model, which takes a mark that it scores for `kAdjoining`
  CharacterMap shifts;  // from a character to the one that the dictionary has for it
  bool has_gaps;        // if not, a word may end anywhere
  bool has_choices;     // whether any text has two readings

  Id letter_of(char32_t character) const { return dictionary.letter_of(character + shifts[character]); }

  // Whether it leaves no choice, after a word that needs a gap.
  bool is_plain(char32_t character) const {
    return kinds[character] == kSpace || (kinds[character] == kLetter && has_gaps);
  }

  void read_plainly(Prefix& prefix, Kind kind, Id letter) const {
    kind == kSpace ? end_word(prefix) : go_on(prefix, dictionary.next(prefix.spelling, letter));
  }

  void prefetch(const Prefix& prefix) const {
    if (const Id word = dictionary.word(prefix.spelling); word != kNone) model->prefetch(prefix.context, word);
  }

  void read(Readings& readings, char32_t character) const {
    const Kind kind = Kind(kinds[character]);
    const Id letter = letter_of(character);
    for (std::size_t at = 0, size = readings.size(); at < size; ++at) {
      Prefix& prefix = readings[at];
      if (kind == kSpace || kind == kModifier || (kind == kLetter && !prefix.may_end && has_gaps)) {
        read_plainly(prefix, kind, letter);
      } else {
        if (prefix.letters) end_or_go_on(readings, at, kind, letter);
        begin(readings, at, kind, letter);
      }
    }
  }

 private:
  // The reading at `at` ends its word. Another is added in which the word goes on, if it can.
  void end_or_go_on(Readings& readings, std::size_t at, Kind kind, Id letter) const {
    const Id longer = dictionary.next(readings[at].spelling, letter);
    if (longer != Dictionary::kUnknown || (kind == kLetter && !readings[at].may_end)) {
      Prefix& other = fork(readings, at, 1);
      go_on(other, longer);
      other.may_end = kind != kLetter;
    } else if (kind == kJoiner) {
      fork(readings, at, 1).may_end = false;  // as if "don't" were "dont"
    }
    end_word(readings[at]);
  }

  // Marks and digits belong to no word, unless one starts with them.
  void begin(Readings& readings, std::size_t at, Kind kind, Id letter) const {
    const Id first = dictionary.next(Dictionary::kStart, letter);
    const bool is_outside = kind == kMark || kind == kJoiner || kind == kDigit;
    if (!is_outside || first != Dictionary::kUnknown) {
      Prefix& prefix = is_outside ? fork(readings, at, 2) : readings[at];
      go_on(prefix, first);
      prefix.may_end = kind != kLetter;
    }
    Prefix& prefix = readings[at];
    if (kind == kDigit && !std::exchange(prefix.after_number, true)) {
      prefix.lm += kNumber;
      prefix.context = kNoContext;
      prefix.after_unknown = false;
      ++prefix.words;
    }
  }

  static Prefix& fork(Readings& readings, std::size_t at, int choice) {
    readings.push_back(readings[at]);
    Prefix& other = readings.back();
    other.reading = mix(mix(other.reading, other.with_gaps), choice);
    return other;
  }

  void go_on(Prefix& prefix, Id spelling) const {
    prefix.words += prefix.letters++ == 0;
    prefix.spelling = spelling;
    prefix.after_number = false;
    // Charged in full at its first odd letter, a dear <unk> would be pruned before the sound could pay for it.
    const float as_unk = std::max(model->unknown_score, -15.0f);
    const float as_unknown = model->unknown_word(as_unk, prefix.after_unknown, prefix.letters);
    prefix.lm_guess = std::max(dictionary.best_unigram_below(spelling), as_unknown);
  }

  void end_word(Prefix& prefix) const {
    if (!prefix.letters) return;
    const Id word = dictionary.word(prefix.spelling);
    const double score = model->next_word(prefix.context, prefix.after_unknown, word, prefix.letters);
    prefix.lm += score;
    prefix.just_ended = float(score);
    prefix.lm_guess = 0;
    prefix.letters = 0;
    prefix.spelling = Dictionary::kStart;
    prefix.may_end = false;
  }
};

}  // namespace ctcfast::search
