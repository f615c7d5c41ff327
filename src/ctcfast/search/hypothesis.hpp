// A text with its last label, and the paths that spell it so far.
#pragma once

#include "scorer.hpp"
#include "trace.hpp"

namespace ctcfast::search {

constexpr double kImpossible = -INFINITY;

// Hypotheses that arrays have room for from the start. Growing from nothing would be a tenth of a short item's time.
constexpr std::size_t kUsualSize = 64;

inline double log_add(double a, double b) {
  const double high = std::max(a, b), low = std::min(a, b);
  return low - high > -37 ? high + std::log1p(std::exp(low - high)) : high;  // e^-37 is below a double's rounding
}

// Some paths: the logarithm of their sum, and the best of them, which gives the times.
struct Paths {
  double sum = kImpossible, best = kImpossible;
  Id trace = kNone;         // the best one's finished tokens
  float lowest = INFINITY;  // and the lowest probability of any of its frames

  Paths then(double score, double probability) const {
    return {sum + score, best + score, trace, std::min(lowest, float(probability))};
  }

  bool exist() const { return sum > kImpossible; }
};

struct Hypothesis {
  Paths in_blank, in_label;  // by the class of their last frame
  double sum = kImpossible;  // of both
  Index start = 0;           // the frame on which the best of `in_label` entered the label,
  double probabilities = 0;  // the sum of the label's since then,
  Id word = kNone;           // and the word whose pronunciation it ends
  int label = Constraint::kNoLabel;
  bool is_runner_up = false;
  double estimate = 0;  // the scorer's
  Hash identity = 0, future = 0;
  Prefix prefix;

  double score() const { return sum + estimate; }

  // A runner-up is never one with a leader, even if they spell the same.
  Hash key() const { return key(identity, is_runner_up); }
  static Hash key(Hash identity, bool is_runner_up) { return identity + is_runner_up; }

  // The best of `in_label`'s last token, if it ends before this frame.
  Emission token_until(Index end) const { return {{label, start, end, probabilities / double(end - start)}, word}; }

  const Paths& best_paths() const { return in_blank.best >= in_label.best ? in_blank : in_label; }
};

// Finds hypotheses by a hash of theirs, for one frame.
class Positions {
 public:
  // Forgets all, and makes room for at least so many.
  void reset(std::size_t most) {
    if (++round_ == 0 || most > room()) {
      std::size_t size = kUsualSize;
      while (size < 2 * most) size *= 2;
      slots_.assign(size, Slot{});
      round_ = 1;
    }
  }

  std::size_t room() const { return slots_.size() / 2; }

  // kNone at first. If the caller leaves it so, the slot stays free.
  Id& operator[](Hash hash) {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = hash & mask;
    for (; slots_[at].round == round_ && slots_[at].position != kNone; at = (at + 1) & mask)
      if (slots_[at].hash == hash) return slots_[at].position;
    slots_[at] = {hash, kNone, round_};
    return slots_[at].position;
  }

 private:
  struct Slot {
    Hash hash;
    Id position, round;  // a slot of an earlier round is empty
  };

  std::vector<Slot> slots_;
  Id round_ = 0;
};

}  // namespace ctcfast::search
