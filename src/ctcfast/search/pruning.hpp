// Chooses the hypotheses that go on to the next frame.
#pragma once

#include <functional>
#include <limits>
#include <tuple>
#include <utility>

#include "finder.hpp"

namespace ctcfast::search {

// A score that `width` of a frame's new hypotheses have reached, so that one below it needn't be made. Without it a
// wide beam over a large vocabulary would make millions a frame.
class Floor {
 public:
  explicit Floor(std::size_t width) : width_(width) { scores_.reserve(kUsualSize); }

  double value = kImpossible;

  void reset() { scores_.clear(), value = kImpossible; }

  void see(double score) {
    scores_.push_back(score);
    if (scores_.size() < 2 * width_) return;
    std::nth_element(scores_.begin(), scores_.begin() + width_, scores_.end(), std::greater());
    value = scores_[width_];
    scores_.resize(width_);
  }

 private:
  const std::size_t width_;
  std::vector<double> scores_;
};

// Of hypotheses with one future, those that can hardly win any more become runners-up, which have room of their own or
// none. Otherwise the beam of a long item would fill with old differences.
//
// Runners-up only make up an n-best list, and have no effect on the leaders. So its first text is the one that a search
// without them finds. Only an exact search, which has no margin, lets them back.
class Pruner {
 public:
  Pruner(const Scorer& scorer, std::size_t width, double margin, bool keeps_runners_up)
      : scorer_(scorer),
        constraint_(scorer.constraint.get()),
        has_rival_readings_(scorer.has_rival_readings()),
        width_(width),
        margin_(margin),
        is_exact_(std::isinf(margin)),
        most_runners_up_(keeps_runners_up || is_exact_ ? width : 0),
        holders_(constraint_ ? constraint_->slots() : 0) {}

  // The hypotheses that the constraint's slots keep.
  const std::vector<Hypothesis*>& guarded() const { return guarded_; }

  // The best leader; null if none is left.
  Hypothesis* best() const { return best_; }

  // `best_score` is that of the best leader.
  void prune(Hypotheses& beam, double best_score, Index now) {
    if (beam.size() == 1 && !constraint_ && best_score > kImpossible) {
      best_ = &beam[0];
      return;
    }
    const double lowest = std::max(best_score - margin_, std::numeric_limits<double>::lowest());
    std::size_t leaders = 0;
    Hypothesis* best = nullptr;
    beam.keep_if([&](Hypothesis& each) {
      const double score = each.score();
      each.fate = Fate((score >= lowest) * (kLeader - each.is_runner_up));
      leaders += each.fate == kLeader;
      best = either((score == best_score) & (each.fate == kLeader), &each, best);
      return constraint_ ? each.sum > kImpossible : score >= lowest;
    });
    best_ = best;
    const bool looks_for_rivals = leaders > width_ || (leaders > 1 && now >= next_look_);
    if (looks_for_rivals) next_look_ = now + kRivalPeriod;
    if (!looks_for_rivals && !has_rival_readings_ && !most_runners_up_ && !constraint_) return;

    if (looks_for_rivals || has_rival_readings_)
      for (Hypothesis* each : beam) each->future = scorer_.future(each->prefix, each->label);
    if (has_rival_readings_) drop_worse_readings(beam);
    if (looks_for_rivals && demote_rivals(beam) > width_) drop_all_but(beam, kLeader, width_);
    if (most_runners_up_) drop_all_but(beam, kRunnerUp, most_runners_up_);
    if (constraint_) guard(beam);
    compact(beam);
  }

 private:
  // The share of the margin by which a hypothesis may trail one that differs only in earlier words.
  static constexpr double kRivalMargin = 0.5;

  // Looking for such rivals in every frame would cost more than it saves.
  static constexpr Index kRivalPeriod = 8;

  struct Rank {
    double score;
    Hypothesis* hypothesis;

    explicit Rank(Hypothesis& ranked) : score(ranked.score()), hypothesis(&ranked) {}
    bool operator<(const Rank& other) const {
      return (score > other.score) | ((score == other.score) & (hypothesis->identity < other.hypothesis->identity));
    }
  };

  // Of readings of one text that will score alike from here on, only the best is of any use, even as a runner-up.
  void drop_worse_readings(const Hypotheses& beam) {
    by_future_.reset(beam.size());
    const auto rank = [](const Hypothesis* of) { return std::tuple(of->fate, of->score(), of->prefix.reading); };
    for (Hypothesis* each : beam) {
      if (each->fate == kDropped) continue;
      const Hash key = mix(each->future ^ each->prefix.with_gaps, each->prefix.context_hash());
      if (Hypothesis*& best = by_future_[key]; !best) {
        best = each;
      } else {
        (rank(each) > rank(best) ? std::exchange(best, each) : each)->fate = kDropped;
      }
    }
  }

  // Gives the number of leaders that are left.
  std::size_t demote_rivals(const Hypotheses& beam) {
    by_future_.reset(beam.size());
    std::size_t leaders = 0, futures = 0;
    for (Hypothesis* each : beam) {
      if (each->fate != kLeader) continue;
      Hypothesis*& best = by_future_[each->future];
      ++leaders, futures += !best;
      if (!best || Rank(*each) < Rank(*best)) best = each;
    }
    if (futures == leaders) return leaders;
    for (Hypothesis* each : beam) {
      if (each->fate != kLeader) continue;
      const Hypothesis& best = *by_future_[each->future];
      const bool is_far_behind = each->score() < best.score() - kRivalMargin * margin_;
      if (each == &best || !(is_far_behind || Scorer::have_one_past(each->prefix, best.prefix))) continue;
      each->fate = most_runners_up_ ? kRunnerUp : kDropped;
      --leaders;
    }
    return leaders;
  }

  void drop_all_but(const Hypotheses& beam, Fate fate, std::size_t most) {
    ranks_.clear();
    for (Hypothesis* each : beam)
      if (each->fate == fate) ranks_.emplace_back(*each);
    if (ranks_.size() <= most) return;
    std::nth_element(ranks_.begin(), ranks_.begin() + most, ranks_.end());
    for (std::size_t i = most; i < ranks_.size(); ++i) ranks_[i].hypothesis->fate = kDropped;
  }

  void guard(const Hypotheses& beam) {
    held_.clear();
    for (Hypothesis* each : beam) {
      if (each->is_runner_up) continue;
      const int label = each->in_blank.exist() ? Constraint::kNoLabel : each->label;
      const int slot = constraint_->slot(each->prefix.state, label);
      if (!holders_[slot]) held_.push_back(slot);
      if (!holders_[slot] || each->score() > holders_[slot]->score()) holders_[slot] = each;
    }
    // One that trails a hypothesis as near to a match is needed for no match. In a small graph it may still lead to the
    // best, but not for ever: it would keep the trace from settling.
    const double most_behind = constraint_->is_small() ? 200 : 0;
    const auto order = [&](int slot) { return std::pair(constraint_->frames_left_in(slot), Rank(*holders_[slot])); };
    std::sort(held_.begin(), held_.end(), [&](int a, int b) { return order(a) < order(b); });
    guarded_.clear();
    double best_nearer = kImpossible;
    for (const int slot : held_) {
      Hypothesis* const holder = std::exchange(holders_[slot], nullptr);
      if (holder->score() > best_nearer - most_behind) holder->fate = kGuarded, guarded_.push_back(holder);
      best_nearer = std::max(best_nearer, holder->score());
    }
  }

  void compact(Hypotheses& beam) {
    best_ = nullptr;
    beam.keep_if([&](Hypothesis& each) {
      each.is_runner_up |= each.fate == kRunnerUp && !is_exact_;
      if (each.fate >= kLeader && (!best_ || each.score() >= best_->score())) best_ = &each;
      return each.fate != kDropped;
    });
  }

  const Scorer& scorer_;
  const Constraint* const constraint_;
  const bool has_rival_readings_;
  const std::size_t width_;
  const double margin_;
  const bool is_exact_;
  const std::size_t most_runners_up_;
  std::vector<Hypothesis*> holders_;  // by slot
  std::vector<Hypothesis*> guarded_;
  Hypothesis* best_ = nullptr;
  Index next_look_ = 0;

  // These last one frame.
  std::vector<Rank> ranks_;
  std::vector<int> held_;
  ByHash<Hypothesis> by_future_;
};

}  // namespace ctcfast::search
