// From the last frame's hypotheses to distinct texts.
#pragma once

#include <optional>

#include "finder.hpp"

namespace ctcfast::search {

struct Ending {
  Hash text;
  double acoustic, lm, earned;
  const Hypothesis* hypothesis;  // the one with the best path

  double score() const { return acoustic + earned; }
  double best_path() const { return hypothesis->best_paths().best + earned; }
};

class Endings {
 public:
  Endings(const Scorer& scorer, std::size_t most) : scorer_(scorer) {
    endings_.reserve(most);
    by_text_.reset(most);
  }

  // Hypotheses that differ only in their last label, a trailing gap or their subwords become one. Rival readings
  // stay apart, since they have the same paths.
  void add(const Hypothesis& hypothesis) {
    const Prefix prefix = scorer_.finish(hypothesis.prefix, readings_);
    const Ending ending{prefix.text, hypothesis.sum, prefix.lm, scorer_.earned(prefix), &hypothesis};
    Ending*& first = by_text_[mix(ending.text, scorer_.has_rival_readings() ? prefix.reading : 0)];
    if (!first) {
      first = &endings_.emplace_back(ending);
      return;
    }
    Ending& known = *first;
    const double acoustic = log_add(known.acoustic, ending.acoustic);
    if (ending.best_path() > known.best_path()) known = ending;
    known.acoustic = acoustic;
  }

  // The best so far stays first, and as it is, whatever is added later.
  void choose_winner() {
    if (!endings_.empty()) winner_ = *std::min_element(endings_.begin(), endings_.end(), is_better);
  }

  std::vector<Ending> best(std::size_t most, double margin) {
    if (!winner_) return {};
    std::vector<Ending> best{*winner_};
    if (most == 1) return best;
    std::stable_sort(endings_.begin(), endings_.end(), is_better);
    by_text_.reset(endings_.size() + 1);
    const auto is_new = [&](Ending& ending) { return !std::exchange(by_text_[mix(ending.text, 0)], &ending); };
    is_new(*winner_);
    for (Ending& ending : endings_) {
      const double behind = winner_->score() - ending.score();
      if (best.size() < most && 0 <= behind && behind <= margin && is_new(ending)) best.push_back(ending);
    }
    return best;
  }

 private:
  static bool is_better(const Ending& a, const Ending& b) { return a.score() > b.score(); }

  const Scorer& scorer_;
  Readings readings_;
  ByHash<Ending> by_text_;
  std::vector<Ending> endings_;
  std::optional<Ending> winner_;
};

}  // namespace ctcfast::search
