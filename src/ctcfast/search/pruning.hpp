// Chooses the hypotheses that go on to the next frame.
#pragma once

#include <functional>
#include <tuple>
#include <utility>

#include "hypothesis.hpp"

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
      : constraint_(scorer.constraint.get()),
        has_rival_readings_(scorer.has_rival_readings()),
        width_(width),
        margin_(margin),
        is_exact_(std::isinf(margin)),
        most_runners_up_(keeps_runners_up || is_exact_ ? width : 0),
        holders_(constraint_ ? constraint_->slots() : 0, kNone) {
    fates_.reserve(kUsualSize);
    ranks_.reserve(kUsualSize);
  }

  // The positions of the hypotheses that the constraint's slots keep.
  const std::vector<Id>& guarded() const { return guarded_; }

  // The position of the best leader; kNone if none is left.
  Id best() const { return best_; }

  // Those that stay keep their order.
  void prune(std::vector<Hypothesis>& beam, bool has_new_leaders) {
    keep_within_margin(beam);
    if (has_rival_readings_) drop_worse_readings(beam);
    if (has_new_leaders) choose_leaders(beam);
    if (most_runners_up_) choose_runners_up(beam);
    if (constraint_) guard(beam);
    compact(beam);
  }

 private:
  enum Fate : char { kDropped, kRunnerUp, kLeader, kGuarded };

  // The share of the margin by which a hypothesis may trail one that differs only in earlier words.
  static constexpr double kRivalMargin = 0.5;

  struct Rank {
    double score;
    Hash identity;
    Id at;

    Rank(const std::vector<Hypothesis>& beam, Id at) : score(beam[at].score()), identity(beam[at].identity), at(at) {}
    bool operator<(const Rank& other) const {
      return score != other.score ? score > other.score : identity < other.identity;
    }
  };

  void keep_within_margin(const std::vector<Hypothesis>& beam) {
    double best = kImpossible;
    for (const Hypothesis& hypothesis : beam)
      best = std::max(best, hypothesis.is_runner_up ? kImpossible : hypothesis.score());
    fates_.resize(beam.size());
    for (Id at = 0; at < beam.size(); ++at) {
      const bool is_near = beam[at].sum > kImpossible && beam[at].score() >= best - margin_;
      fates_[at] = !is_near ? kDropped : beam[at].is_runner_up ? kRunnerUp : kLeader;
    }
  }

  // Of readings of one text that will score alike from here on, only the best is of any use, even as a runner-up.
  void drop_worse_readings(const std::vector<Hypothesis>& beam) {
    positions_.reset(beam.size());
    const auto rank = [&](Id at) { return std::tuple(fates_[at], beam[at].score(), beam[at].prefix.reading); };
    for (Id at = 0; at < beam.size(); ++at) {
      if (fates_[at] == kDropped) continue;
      Id& best = positions_[mix(beam[at].future ^ beam[at].prefix.with_gaps, beam[at].prefix.context_hash())];
      if (best == kNone) {
        best = at;
      } else {
        fates_[rank(at) > rank(best) ? std::exchange(best, at) : at] = kDropped;
      }
    }
  }

  void choose_leaders(const std::vector<Hypothesis>& beam) {
    positions_.reset(beam.size());
    ranks_.clear();
    const auto judge = [&](Id at, Id best) {
      const bool is_far_behind = beam[at].score() < beam[best].score() - kRivalMargin * margin_;
      if (is_far_behind || Scorer::have_one_past(beam[at].prefix, beam[best].prefix))
        fates_[at] = most_runners_up_ ? kRunnerUp : kDropped;
    };
    for (Id at = 0; at < beam.size(); ++at) {
      if (fates_[at] != kLeader) continue;
      Id& best = positions_[beam[at].future];
      if (best == kNone || Rank(beam, at) < Rank(beam, best)) best = at;
    }
    for (Id at = 0; at < beam.size(); ++at) {
      if (fates_[at] != kLeader) continue;
      if (const Id best = positions_[beam[at].future]; best != at) judge(at, best);
      if (fates_[at] == kLeader) ranks_.emplace_back(beam, at);
    }
    drop_all_but(width_);
  }

  void choose_runners_up(const std::vector<Hypothesis>& beam) {
    ranks_.clear();
    for (Id at = 0; at < beam.size(); ++at)
      if (fates_[at] == kRunnerUp) ranks_.emplace_back(beam, at);
    drop_all_but(most_runners_up_);
  }

  void drop_all_but(std::size_t most) {
    if (ranks_.size() <= most) return;
    std::nth_element(ranks_.begin(), ranks_.begin() + most, ranks_.end());
    for (std::size_t i = most; i < ranks_.size(); ++i) fates_[ranks_[i].at] = kDropped;
  }

  void guard(const std::vector<Hypothesis>& beam) {
    held_.clear();
    for (Id at = 0; at < beam.size(); ++at) {
      const Hypothesis& hypothesis = beam[at];
      if (hypothesis.sum == kImpossible || hypothesis.is_runner_up) continue;
      const int label = hypothesis.in_blank.exist() ? Constraint::kNoLabel : hypothesis.label;
      const int slot = constraint_->slot(hypothesis.prefix.state, label);
      if (holders_[slot] == kNone) held_.push_back(slot);
      if (holders_[slot] == kNone || hypothesis.score() > beam[holders_[slot]].score()) holders_[slot] = at;
    }
    // One that trails a hypothesis as near to a match is needed for no match. In a small graph it may still lead to the
    // best, but not for ever: it would keep the trace from settling.
    const double most_behind = constraint_->is_small() ? 200 : 0;
    const auto order = [&](int slot) {
      return std::pair(constraint_->frames_left_in(slot), Rank(beam, holders_[slot]));
    };
    std::sort(held_.begin(), held_.end(), [&](int a, int b) { return order(a) < order(b); });
    double best_nearer = kImpossible;
    for (const int slot : held_) {
      const Id at = std::exchange(holders_[slot], kNone);
      if (beam[at].score() > best_nearer - most_behind) fates_[at] = kGuarded;
      best_nearer = std::max(best_nearer, beam[at].score());
    }
  }

  void compact(std::vector<Hypothesis>& beam) {
    guarded_.clear();
    best_ = kNone;
    Id size = 0;
    for (Id at = 0; at < beam.size(); ++at) {
      if (fates_[at] == kDropped) continue;
      if (size != at) beam[size] = beam[at];
      if (fates_[at] == kGuarded) guarded_.push_back(size);
      if (fates_[at] == kRunnerUp && !is_exact_) beam[size].is_runner_up = true;
      if (fates_[at] >= kLeader && (best_ == kNone || beam[size].score() > beam[best_].score())) best_ = size;
      ++size;
    }
    beam.erase(beam.begin() + size, beam.end());
  }

  const Constraint* const constraint_;
  const bool has_rival_readings_;
  const std::size_t width_;
  const double margin_;
  const bool is_exact_;
  const std::size_t most_runners_up_;
  std::vector<Id> holders_;  // by slot
  std::vector<Id> guarded_;
  Id best_ = kNone;

  // These last one frame.
  std::vector<Fate> fates_;
  std::vector<Rank> ranks_;
  std::vector<int> held_;
  Positions positions_;
};

}  // namespace ctcfast::search
