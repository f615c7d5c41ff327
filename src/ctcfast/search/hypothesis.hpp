// A text with its last label, and the paths that spell it so far.
#pragma once

#include "scorer.hpp"
#include "simd/kernels.hpp"

namespace ctcfast::search {

constexpr double kImpossible = -INFINITY;

inline double log_add(double a, double b) {
  const double high = std::max(a, b), low = std::min(a, b);
  return low - high > -37 ? high + std::log1p(std::exp(low - high)) : high;  // e^-37 is below a double's rounding
}

// Some paths: the logarithm of their sum, and the best of them, which gives the times.
struct Paths {
  double sum = kImpossible, best = kImpossible;
  Id trace = kNone;  // the best one's finished tokens

  Paths then(double score) const { return {sum + score, best + score, trace}; }
  bool exist() const { return sum > kImpossible; }
};

struct Hypothesis {
  Paths in_blank, in_label;  // by the class of their last frame
  double sum = kImpossible;  // of both
  Index start = 0;           // the frame on which the best of `in_label` entered the label,
  double probabilities = 0;  // and the sum of the label's since then
  int label = Constraint::kNoLabel;
  double estimate = 0;  // the scorer's
  Hash identity = 0, future = 0;
  Prefix prefix;

  double score() const { return sum + estimate; }

  // The best of `in_label`'s last token, if it ends before this frame.
  Token token_until(Index end) const { return {label, start, end, probabilities / double(end - start)}; }
};

// Finds hypotheses by a hash of theirs, for one frame.
class Positions {
 public:
  void reset(std::size_t most) {
    std::size_t size = 16;
    while (size < 2 * most) size *= 2;
    slots_.assign(size, {0, kNone});
    room_ = size / 2;
  }

  std::size_t room() const { return room_; }

  // kNone at first.
  Id& operator[](Hash hash) {
    const std::size_t mask = slots_.size() - 1;
    std::size_t at = hash & mask;
    while (slots_[at].position != kNone && slots_[at].hash != hash) at = (at + 1) & mask;
    slots_[at].hash = hash;
    return slots_[at].position;
  }

 private:
  struct Slot {
    Hash hash;
    Id position;
  };

  std::vector<Slot> slots_;
  std::size_t room_ = 0;
};

}  // namespace ctcfast::search
