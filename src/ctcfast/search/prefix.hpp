// What is remembered of a text. The text itself is only in the trace.
#pragma once

#include "alphabet.hpp"
#include "dictionary.hpp"

namespace ctcfast::search {

struct Prefix {
  Hash text = 0;             // without the gaps at its end; 0 while it is empty
  Hash with_gaps = 0;        // with them
  std::uint32_t recent = 0;  // half of each of the last two characters
  Utf8 partial;

  // One text can have several readings: the tokens that a model over tokens has scored, or the places at which the text
  // was cut into words.
  Hash reading = 0;
  double lm = 0;         // the model's score so far
  float lm_guess = 0;    // a guess at that of what is unfinished
  float just_ended = 0;  // that of the word which the newest character has ended, or 0
  Context context = kNoContext;
  int words = 0, letters = 0;        // the words begun, and the letters of the unfinished one
  Id spelling = Dictionary::kStart;  // that word, in the dictionary

  double bonus = 0;  // of the hotwords so far
  float refund = 0;  // what the unfinished one will get back of the model's cost
  Id hotword = 0;

  Id state = 0;  // in the constraint

  Kind last = kSpace;    // of the last character other than a modifier
  bool may_end = false;  // whether the unfinished word needs no gap after it
  bool after_space = false, after_unknown = false, after_number = false, gap_is_unscored = false;

  // Whether the model will score what follows as it does after the other.
  bool has_context_of(const Prefix& other) const {
    Id differences = (after_unknown ^ other.after_unknown) | (after_number ^ other.after_number);
    for (std::size_t at = 0; at < context.size(); ++at) differences |= context[at] ^ other.context[at];
    return !differences;
  }

  // Equal where that holds.
  Hash context_hash() const {
    Hash hash = 2 * after_unknown + after_number;
    for (const Id word : context) hash = mix(hash, std::uint64_t(word) << 2);
    return hash;
  }
};

// The readings of one text.
using Readings = std::vector<Prefix>;

}  // namespace ctcfast::search
