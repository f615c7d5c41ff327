// Chooses the hypotheses that go on to the next frame.
#pragma once

#include <utility>

#include "hypothesis.hpp"

namespace ctcfast::search {

class Pruner {
 public:
  // Of hypotheses with one future, the best is a leader and the others are runners-up. These can't win any more, so
  // they get room of their own or none. Otherwise the beam of a long item would fill with old differences.
  Pruner(const Constraint* constraint, std::size_t leaders, std::size_t runners_up, double margin)
      : constraint_(constraint), most_leaders_(leaders), most_runners_up_(runners_up), margin_(margin),
        holders_(constraint ? constraint->slots() : 0, kNone) {}

  // The positions of the hypotheses that the constraint's slots keep.
  const std::vector<Id>& guarded() const { return guarded_; }

  // Leaves the best first.
  void prune(std::vector<Hypothesis>& beam, bool has_grown) {
    double best = kImpossible;
    for (const Hypothesis& hypothesis : beam) best = std::max(best, hypothesis.score());
    keeps_.resize(beam.size());
    for (Id at = 0; at < beam.size(); ++at) keeps_[at] = beam[at].sum > kImpossible && beam[at].score() >= best - margin_;
    if (has_grown) keep_the_best(beam);
    if (constraint_) guard(beam);

    Id size = 0, best_at = 0;
    guarded_.clear();
    for (Id at = 0; at < beam.size(); ++at) {
      if (!keeps_[at]) continue;
      if (size != at) beam[size] = beam[at];
      if (beam[size].score() > beam[best_at].score()) best_at = size;
      if (keeps_[at] == kGuarded) guarded_.push_back(size);
      ++size;
    }
    beam.resize(size);
    if (!best_at) return;
    std::swap(beam[0], beam[best_at]);
    for (Id& at : guarded_) at = at == 0 ? best_at : at == best_at ? 0 : at;
  }

 private:
  enum Keep : char { kDropped, kKept, kGuarded };

  void keep_the_best(const std::vector<Hypothesis>& beam) {
    leaders_.clear();
    runners_up_.clear();
    positions_.reset(beam.size());
    for (Id at = 0; at < beam.size(); ++at) {
      if (!keeps_[at]) continue;
      Rank rank{beam[at].score(), beam[at].identity, at};
      Id& leader = positions_[beam[at].future];
      if (leader == kNone) {
        leader = Id(leaders_.size());
        leaders_.push_back(rank);
      } else {
        if (rank < leaders_[leader]) std::swap(rank, leaders_[leader]);
        runners_up_.push_back(rank);
      }
    }
    drop_all_but(most_leaders_, leaders_);
    drop_all_but(most_runners_up_, runners_up_);
  }

  struct Rank {
    double score;
    Hash identity;
    Id at;

    bool operator<(const Rank& other) const { return score != other.score ? score > other.score : identity < other.identity; }
  };

  void drop_all_but(std::size_t most, std::vector<Rank>& ranks) {
    if (ranks.size() <= most) return;
    if (most) std::nth_element(ranks.begin(), ranks.begin() + most, ranks.end());
    for (std::size_t i = most; i < ranks.size(); ++i) keeps_[ranks[i].at] = kDropped;
  }

  void guard(const std::vector<Hypothesis>& beam) {
    held_.clear();
    for (Id at = 0; at < beam.size(); ++at) {
      const Hypothesis& hypothesis = beam[at];
      if (hypothesis.sum == kImpossible) continue;
      const int label = hypothesis.in_blank.exist() ? Constraint::kNoLabel : hypothesis.label;
      const int slot = constraint_->slot(hypothesis.prefix.state, label);
      if (holders_[slot] == kNone) held_.push_back(slot);
      if (holders_[slot] == kNone || hypothesis.score() > beam[holders_[slot]].score()) holders_[slot] = at;
    }
    // Where slots are distances, a hypothesis is worth guarding only if it beats all that are nearer to a match.
    std::sort(held_.begin(), held_.end());
    double best_nearer = kImpossible;
    for (const int slot : held_) {
      const Id at = std::exchange(holders_[slot], kNone);
      if (constraint_->is_small() || beam[at].score() > best_nearer) keeps_[at] = kGuarded;
      best_nearer = std::max(best_nearer, beam[at].score());
    }
  }

  const Constraint* const constraint_;
  const std::size_t most_leaders_, most_runners_up_;
  const double margin_;
  std::vector<char> keeps_;
  std::vector<Rank> leaders_, runners_up_;
  Positions positions_;
  std::vector<Id> holders_, guarded_;
  std::vector<int> held_;
};

}  // namespace ctcfast::search
