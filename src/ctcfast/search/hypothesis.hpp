// A text with its last label, and the paths that spell it so far.
#pragma once

#include "log_add.hpp"
#include "scorer.hpp"
#include "trace.hpp"

namespace ctcfast::search {

// Hypotheses that arrays have room for from the start. Growing from nothing would be a tenth of a short item's time.
constexpr std::size_t kUsualSize = 64;

// Some paths: the logarithm of their sum, and the best of them, which gives the times.
struct Paths {
  double sum = kImpossible, best = kImpossible;
  Id trace = kNone;         // the best one's finished tokens
  float lowest = INFINITY;  // and the lowest probability of any of its frames

  // A member at a time, since a CPU that copies them whole has to wait until the parts are in its cache.
  void set(double new_sum, double new_best, Id new_trace, float new_lowest) {
    sum = new_sum, best = new_best, trace = new_trace, lowest = new_lowest;
  }

  void follow(const Paths& from, double score, float probability) {
    set(from.sum + score, from.best + score, from.trace, std::min(from.lowest, probability));
  }

  bool exist() const { return sum > kImpossible; }
};

enum Fate : char { kDropped, kRunnerUp, kLeader, kGuarded };

struct Hypothesis {
  Paths in_blank, in_label;  // by the class of their last frame
  double sum;                // of both
  double estimate;           // the scorer's
  Hash identity;
  Index start;           // the frame on which the best of `in_label` entered the label,
  double probabilities;  // the sum of the label's since then,
  Id word;               // and the word whose pronunciation it ends
  int label;
  bool is_runner_up;
  Prefix prefix;

  // These last one frame. The paths are as they were before it, as the start of a new token.
  Paths before_in_blank, before;
  Fate fate;
  Hash future;

  double score() const { return sum + estimate; }

  // A runner-up is never one with a leader, even if they spell the same.
  Hash key() const { return identity + is_runner_up; }

  const Paths& paths_before(int next_label) const { return next_label == label ? before_in_blank : before; }
  const Paths& best_paths() const { return in_blank.best >= in_label.best ? in_blank : in_label; }

  // The best of `in_label`'s last token, if it ends before this frame.
  Emission token_until(Index end) const { return {label, word, start, end, probabilities}; }
};

// A beam's hypotheses. They are large, so each stays where it is made, and its room is used again once it is dropped.
class Hypotheses {
 public:
  Hypotheses() { grow(); }

  Id size() const { return size_; }
  Hypothesis& operator[](Id at) const { return *order_[at]; }
  Hypothesis* const* begin() const { return order_.data(); }
  Hypothesis* const* end() const { return order_.data() + size_; }

  // The room for the next one, which `add_spare` then takes in.
  Hypothesis& spare() const { return *order_[size_]; }

  void add_spare() {
    if (++size_ == order_.size()) grow();
  }

  // Those that stay keep their order.
  template <class Stays>
  void keep_if(Stays stays) {
    Id kept = 0;
    for (Id at = 0; at < size_; ++at) {
      const bool is_kept = stays(*order_[at]);
      std::swap(order_[kept], order_[at]);
      kept += is_kept;
    }
    size_ = kept;
  }

 private:
  __attribute__((noinline)) void grow() {
    const std::size_t more = std::max<std::size_t>(order_.size(), 16);
    Hypothesis* const block = blocks_.emplace_back(new Hypothesis[more]).get();
    order_.reserve(order_.size() + more);
    for (std::size_t at = 0; at < more; ++at) order_.push_back(block + at);
  }

  std::vector<std::unique_ptr<Hypothesis[]>> blocks_;
  std::vector<Hypothesis*> order_;  // those in use, and then the others
  Id size_ = 0;
};

}  // namespace ctcfast::search
