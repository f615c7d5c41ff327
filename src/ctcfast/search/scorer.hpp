// All that a text scores apart from its sound: the language model, the word bonus and hotwords.
#pragma once

#include "constraint.hpp"
#include "hotwords.hpp"
#include "token_reader.hpp"
#include "word_reader.hpp"

namespace ctcfast::search {

class Scorer {
 public:
  std::shared_ptr<const Alphabet> alphabet;
  std::shared_ptr<const LanguageModel> model;     // this and the pointers below may be null
  std::shared_ptr<const WordReader> word_reader;  // a model has one of the two readers
  std::shared_ptr<const TokenReader> token_reader;
  std::shared_ptr<const Hotwords> hotwords;
  std::shared_ptr<const Constraint> constraint;
  double lm_weight = 0, word_bonus = 0;  // they stay 0 without a model

  // To be called once the members above are set.
  void prepare() {
    for (const std::string& piece : alphabet->pieces) is_quiet_.push_back(piece.empty() || piece == " ");
    if (alphabet->words.empty()) {
      list_plain_pieces();
    } else if (word_reader || hotwords) {
      guess_words_ahead();
    }
  }

  Prefix start() const {
    Prefix prefix;
    if (model) prefix.context = model->start;
    if (hotwords) prefix.hotword = hotwords->next(kRoot, ' ');
    return prefix;
  }

  // Whether the class writes nothing but a gap.
  bool is_quiet(int label) const { return is_quiet_[label]; }

  // Whether the label can make only one prefix of this one, and takes the quick way to it. Nearly all do.
  bool is_plain(const Prefix& prefix, int label) const {
    return !plain_pieces_.empty() && plain_pieces_[label].size && !prefix.may_end && !prefix.partial.missing;
  }

  // False if the constraint rules the label out.
  bool extend_plainly(Prefix& prefix, int label) const {
    if (constraint) {
      const auto [arc, end] = constraint->arcs_of(prefix.state, label);
      if (arc == end) return false;
      prefix.state = arc->target;
    }
    const PlainPiece piece = plain_pieces_[label];
    if (token_reader) token_reader->read(prefix, label, characters_[piece.first].code == ' ');
    for (Id at = piece.first; at < piece.first + piece.size; ++at) {
      const Character& character = characters_[at];
      if (word_reader) word_reader->read_plainly(prefix, character.kind, character.letter);
      add(prefix, character.code, character.kind);
    }
    return true;
  }

  // Starts to fetch what the model will need if the word ends here.
  void prefetch(const Prefix& prefix) const {
    if (word_reader) word_reader->prefetch(prefix);
  }

  // Calls `take(prefix, word)` for each that the label can make of this one, which may be none. `word` is the one whose
  // pronunciation the label ends, or kNone. `readings` is room to work in.
  template <class Take>
  void extend(const Prefix& from, int label, Readings& readings, Take take) const {
    const std::string& piece = alphabet->pieces[label];
    if (piece.empty()) return take(from, kNone);
    const auto follow = [&](Id state, Id word, int rank) {
      readings.assign(1, from);
      readings[0].state = state;
      if (token_reader) token_reader->read(readings[0], label, piece[0] == ' ');
      if (word != kNone) readings[0].bonus -= kTieBreak * (1 + rank);
      if (word != kNone || alphabet->words.empty()) write(readings, word == kNone ? piece : alphabet->words[word]);
      for (const Prefix& prefix : readings) take(prefix, word);
    };
    if (!constraint) return follow(0, kNone, 0);
    const auto [first, end] = constraint->arcs_of(from.state, label);
    for (const Constraint::Arc* arc = first; arc != end; ++arc) follow(arc->target, arc->word, int(arc - first));
  }

  // What the search adds to the acoustic score. Its guesses at unfinished words are what make a narrow beam enough.
  double estimate(const Prefix& prefix) const {
    double estimate = earned(prefix) + lm_weight * prefix.lm_guess;
    if (!words_ahead_.empty()) estimate += words_ahead_[prefix.state];
    if (const double share = hotwords ? hotwords->share(prefix.hotword) : 0; share > 0)
      estimate += kHotwordAdvance * share + lm_weight * (prefix.refund + excess(prefix.lm_guess));
    return estimate;
  }

  // Ends the text, after which `earned` is all of its score.
  Prefix finish(const Prefix& unfinished, Readings& readings) const {
    readings.assign(1, unfinished);
    write(readings, " ");
    for (Prefix& prefix : readings) {
      if (token_reader) token_reader->finish(prefix);
      if (model) prefix.lm += model->sentence_end(prefix.context);
    }
    return best_of(readings);
  }

  double earned(const Prefix& prefix) const { return lm_weight * prefix.lm + word_bonus * prefix.words + prefix.bonus; }

  // Whether the same paths can be in several hypotheses, which read their text in different ways.
  bool has_rival_readings() const { return word_reader && word_reader->has_choices; }

  // Equal for one reading of one text, however its gaps and subwords were spelt.
  static Hash identity(const Prefix& prefix, int label) {
    return mix(prefix.with_gaps + prefix.reading, unfinished_part(prefix, label));
  }

  // Equal for texts that would score alike from here on, but for what the model remembers of earlier words. They also
  // have to end alike, or one might still pass its paths on to a longer form of the other.
  Hash future(const Prefix& prefix, int label) const {
    const bool is_in_word = bool(word_reader) & (prefix.spelling != Dictionary::kUnknown);
    const Id letters = either(is_in_word, prefix.spelling, prefix.recent);
    const Hash ending = mix(is_in_word, pair_of(prefix.hotword, letters) << 1);
    return mix(ending, unfinished_part(prefix, label));
  }

  static bool have_one_past(const Prefix& a, const Prefix& b) { return (a.recent == b.recent) & a.has_context_of(b); }

 private:
  // A word of a hotword is charged no more than this, which is the score of a rare word.
  static constexpr float kHotwordFloor = -14;
  // An unfinished hotword is credited with this much of its share. More would let chance beginnings fill the beam.
  static constexpr double kHotwordAdvance = 0.5;
  // Of texts that sound and score alike, the one with fewer words wins, and then the one whose words are listed first.
  static constexpr double kTieBreak = 1e-8;

  struct Character {
    char32_t code;
    Id letter;  // in the dictionary
    Kind kind;
  };

  // Where a class's characters are. It has none unless they are whole, and only letters and spaces to the model.
  struct PlainPiece {
    Id first, size;
  };

  void list_plain_pieces() {
    for (const std::string& piece : alphabet->pieces) {
      const Id first = Id(characters_.size());
      bool is_plain = true;
      for_each_character(piece, [&](char32_t code) {
        const Kind kind = Kind(alphabet->kinds[code]);
        is_plain &= code != Utf8::kBad && (!word_reader || word_reader->is_plain(code));
        characters_.push_back({code, word_reader ? word_reader->letter_of(code) : 0, kind});
      });
      if (!is_plain) characters_.resize(first);
      plain_pieces_.push_back({first, Id(characters_.size()) - first});
    }
  }

  void guess_words_ahead() {
    std::vector<float> scores;
    Readings readings;
    for (const std::string& word : alphabet->words) {
      readings.assign(1, start());
      readings[0].context = kNoContext;
      write(readings, word);
      scores.push_back(float(earned(best_of(readings))));
    }
    words_ahead_ = constraint->best_ahead(scores);
  }

  static Hash unfinished_part(const Prefix& prefix, int label) {
    const Hash place = pair_of(2 * prefix.state + prefix.gap_is_unscored, label);
    return prefix.partial.missing ? mix(mix(0, place), prefix.partial.packed()) : place;
  }

  void write(Readings& readings, std::string_view bytes) const {
    Utf8 partial = readings[0].partial;
    for (const char byte : bytes) {
      partial.read(byte, [&](char32_t character) {
        if (character == Utf8::kBad) character = 0xfffd;
        if (word_reader) word_reader->read(readings, character);
        for (Prefix& prefix : readings) add(prefix, character, Kind(alphabet->kinds[character]));
        if (readings.size() > 1) drop_worse(readings);
      });
    }
    for (Prefix& prefix : readings) prefix.partial = partial;
  }

  void add(Prefix& prefix, char32_t character, Kind kind) const {
    if (hotwords) match(prefix, character, kind);
    if (token_reader) prefix.words += starts_word(prefix.last, kind);
    if (kind != kModifier || prefix.last == kSpace) prefix.last = kind;

    const bool is_spare = !prefix.text || (alphabet->merges_gaps && character == ' ' && prefix.after_space);
    if (kind == kSpace && is_spare) return;
    prefix.with_gaps = mix(prefix.with_gaps, character) | 1;
    prefix.recent = prefix.recent << 16 | (character & 0xffff);
    prefix.after_space = character == ' ';
    if (kind != kSpace) prefix.text = prefix.with_gaps;
  }

  bool starts_word(Kind last, Kind kind) const {
    if (kind == kSpace || last == kSpace) return kind != kSpace;
    return alphabet->unspaced && (kind == kHan || (last == kHan && kind != kModifier));
  }

  // Hotwords see a space at each edge of a word, and around each character that may be one.
  void match(Prefix& prefix, char32_t character, Kind kind) const {
    const float just_ended = std::exchange(prefix.just_ended, 0);
    if (hotwords->share(prefix.hotword) > 0) prefix.refund += excess(just_ended);
    const auto step = [&](char32_t next) {
      prefix.hotword = hotwords->next(prefix.hotword, next);
      const double bonus = hotwords->bonus(prefix.hotword);
      prefix.bonus += bonus + (bonus > 0 ? lm_weight * prefix.refund : 0);
      if (bonus > 0 || hotwords->share(prefix.hotword) == 0) prefix.refund = 0;
    };
    const bool is_edge = kind == kSpace || kind > kModifier || (kind == kLetter && prefix.last > kModifier);
    if (is_edge && prefix.last != kSpace) step(' ');
    if (kind != kSpace) step(character);
  }

  float excess(float word_score) const { return word_reader ? std::max(0.0f, kHotwordFloor - word_score) : 0; }

  // Of readings that will score alike from here on, only the best stays. A long token would otherwise have thousands.
  void drop_worse(Readings& readings) const {
    std::size_t kept = 0;
    for (const Prefix& prefix : readings) {
      const auto is_alike = [&](const Prefix& other) {
        return other.spelling == prefix.spelling && other.may_end == prefix.may_end && other.has_context_of(prefix);
      };
      Prefix& rival = *std::find_if(readings.begin(), readings.begin() + kept, is_alike);
      const bool is_new = &rival == &readings[kept];
      if (is_new || std::pair(estimate(prefix), prefix.reading) > std::pair(estimate(rival), rival.reading))
        rival = prefix;
      kept += is_new;
    }
    readings.resize(kept);
  }

  const Prefix& best_of(const Readings& readings) const {
    const auto is_worse = [&](const Prefix& a, const Prefix& b) { return earned(a) < earned(b); };
    return *std::max_element(readings.begin(), readings.end(), is_worse);
  }

  std::vector<char> is_quiet_;            // by class
  std::vector<PlainPiece> plain_pieces_;  // by class
  std::vector<Character> characters_;
  // With pronunciations, by the constraint's state: the most that the unfinished word could earn.
  std::vector<float> words_ahead_;
};

}  // namespace ctcfast::search
