// Prefix beam search over one item.
//
// With p the probabilities of a frame, and each hypothesis's paths split by whether their last frame is a blank:
//   in_blank(text)     = (in_blank(text) + in_label(text)) * p(blank)
//   in_label(text + c) = (in_label(text + c) + in_blank(text) + in_label(text) unless it ends in c) * p(c)
#pragma once

#include "endings.hpp"
#include "frames.hpp"
#include "pruning.hpp"
#include "trace.hpp"

namespace ctcfast::search {

struct Settings {
  Scorer scorer;
  std::size_t width;
  double margin;

  // A hotword has to be able to make up for as much as it weighs.
  double heaviest_hotword() const { return scorer.hotwords ? scorer.hotwords->heaviest : 0; }
  double search_margin() const { return std::max(margin, heaviest_hotword()); }

  // How far below a frame's best a class is still tried. Those further down seldom win, unless a constraint rules out
  // the likely ones.
  double reach() const { return std::max((scorer.constraint ? 1.5 : 0.6) * margin, heaviest_hotword()); }
};

struct Result {
  double score, acoustic, lm, confidence;
  std::vector<Emission> tokens;  // those after the settled ones
};

class Beam {
 public:
  Beam(const Settings& settings, std::size_t wanted)
      : settings_(settings),
        scorer_(settings_.scorer),
        constraint_(scorer_.constraint.get()),
        wanted_(std::min(wanted, settings.width)),
        margin_(settings.search_margin()),
        reach_(settings.reach()),
        steepness_(reach_ < margin_ ? margin_ / reach_ : 1),
        pruner_(scorer_, settings.width, margin_, wanted > 1),
        best_steps_(constraint_ ? constraint_->slots() : 0),
        floors_{Floor(settings.width), Floor(settings.width)} {
    beam_.reserve(kUsualSize);
    sources_.reserve(kUsualSize);
    add(scorer_.start(), Constraint::kNoLabel);
    beam_[0].in_blank = {0, 0, kNone};
    beam_[0].sum = 0;
    pruner_.prune(beam_, false);
  }

  // Reads more frames. `on_frame` is called after each.
  template <class OnFrame>
  void read(const Kernels& kernels, const Job& job, const Item& item, OnFrame on_frame) {
    Frames frames(kernels, job, reach_, std::max<std::size_t>(settings_.width, 16));
    frames.for_each(item, [&](const Frame& frame) {
      blanks_in_a_row_ = frame.choices.empty() || frame.choices[0].score < 0 ? blanks_in_a_row_ + 1 : 0;
      frame.choices.empty() && !constraint_ ? rest(frame) : step(frame);
      shared_.add(frame);
      ++now_;
      on_frame();
    });
  }

  std::vector<Emission>& settled() { return trace_.settled; }

  // The best distinct texts, were the item to end here. With `unfinished`, they needn't match the constraint yet.
  std::vector<Result> results(bool unfinished) const {
    Endings endings(scorer_, beam_.size());
    const auto add_all = [&](bool runners_up) {
      for (const Hypothesis& hypothesis : beam_)
        if (hypothesis.is_runner_up == runners_up && (unfinished || matches(hypothesis))) endings.add(hypothesis);
    };
    add_all(false);
    endings.choose_winner();
    add_all(true);

    std::vector<Result> results;
    const double shared = shared_.total();
    for (const Ending& ending : endings.best(wanted_, settings_.margin)) {
      const double lowest = std::min<double>(ending.hypothesis->best_paths().lowest, lowest_at_rest_);
      results.push_back({ending.score() + shared, ending.acoustic + shared, ending.lm, std::isinf(lowest) ? 1 : lowest,
                         tokens_of(*ending.hypothesis)});
    }
    return results;
  }

 private:
  // Paths this far below the floor can't make a new hypothesis, and would add under 1% to one that the beam has.
  static constexpr double kWorthAdding = 5;

  // The frames after which a row of likely blanks is a silence. Its small doubts would add up to letters, since each
  // frame is another place for one. So in a silence a label counts only at its best place, unless the search is exact.
  static constexpr Index kSilence = 8;

  // A hypothesis's paths as they were before this frame, as the start of a new token.
  struct Source {
    Paths in_blank, all;
  };

  // The best way into a slot of the constraint, from a guarded hypothesis.
  struct Step {
    double score = kImpossible;
    Id from;
    int label;
  };

  // Most frames offer nothing but a blank. That changes no ranks, and after the first of a row only the shared score.
  void rest(const Frame& frame) {
    lowest_at_rest_ = std::min(lowest_at_rest_, frame.confidence_of_blank(0));
    if (std::exchange(is_resting_, true)) return;
    for (Hypothesis& hypothesis : beam_) {
      hypothesis.in_blank = all_paths(hypothesis);
      hypothesis.in_label = {};
    }
  }

  void step(const Frame& frame) {
    const Id size = Id(beam_.size()), best = pruner_.best();
    if (best == kNone) return;
    const bool may_force = constraint_ && !(frame.is_padding && has_match());
    is_resting_ = is_indexed_ = has_new_leaders_ = false;
    forced_.clear();
    for (Floor& floor : floors_) floor.reset();
    stay(frame);
    if (may_force) force(frame);
    extend(best, frame);  // which sets a tight cut-off for the rest
    for (Id from = 0; from < size; ++from)
      if (from != best) extend(from, frame);
    const bool is_silent = blanks_in_a_row_ > kSilence && std::isfinite(margin_);
    for (Hypothesis& hypothesis : beam_) {
      const double in_blank = hypothesis.in_blank.sum, in_label = hypothesis.in_label.sum;
      hypothesis.sum = is_silent ? std::max(in_blank, in_label) : log_add(in_blank, in_label);
    }
    pruner_.prune(beam_, has_new_leaders_);
    if (trace_.is_untidy()) tidy();
  }

  // Both kinds as one, with the best one's last token finished.
  Paths all_paths(const Hypothesis& hypothesis) {
    const Paths &in_blank = hypothesis.in_blank, &in_label = hypothesis.in_label;
    if (in_blank.best >= in_label.best) return {hypothesis.sum, in_blank.best, in_blank.trace, in_blank.lowest};
    return {hypothesis.sum, in_label.best, trace_.add(in_label.trace, hypothesis.token_until(now_)), in_label.lowest};
  }

  // Each hypothesis goes on with a blank, or with more of its label.
  void stay(const Frame& frame) {
    const double blank = frame[scorer_.alphabet->blank], blank_confidence = frame.confidence_of_blank(blank);
    sources_.clear();
    best_ = kImpossible;
    // The frame's best class scores 0, so the best hypothesis can always go on. Under a constraint it may not.
    const double cutoff = steepness_ == 1 ? kImpossible : beam_[pruner_.best()].score() - margin_;
    for (Hypothesis& hypothesis : beam_) {
      const auto is_near = [&](const Paths& paths, double score) {
        return score == 0 || paths.sum + hypothesis.estimate + steepness_ * score > cutoff;
      };
      const Paths all = all_paths(hypothesis);
      sources_.push_back({hypothesis.in_blank, all});
      hypothesis.in_blank = is_near(all, blank) ? all.then(blank, blank_confidence) : Paths{};
      if (hypothesis.in_label.exist()) {
        const double repeat = frame.is_padding ? kImpossible : frame[hypothesis.label];
        const double probability = is_near(hypothesis.in_label, repeat) ? frame.probability(repeat) : -1;
        hypothesis.in_label = probability < 0 ? Paths{} : hypothesis.in_label.then(repeat, probability);
        hypothesis.probabilities += probability;
      }
      const double at_least = std::max(hypothesis.in_blank.sum, hypothesis.in_label.sum) + hypothesis.estimate;
      if (!hypothesis.is_runner_up) best_ = std::max(best_, at_least);
    }
  }

  const Paths& paths_before(Id from, int label) const {
    return label == beam_[from].label ? sources_[from].in_blank : sources_[from].all;
  }

  void extend(Id from, const Frame& frame) {
    const double score = sources_[from].all.sum + beam_[from].estimate;
    for (const Choice& choice : frame.choices) {
      if (score + steepness_ * choice.score < best_ - margin_) break;
      if (score + choice.score < floors_[beam_[from].is_runner_up].value - kWorthAdding) break;
      if (!std::binary_search(forced_.begin(), forced_.end(), std::pair(from, choice.label)))
        enter(from, choice, frame, false);
    }
  }

  // Guarded hypotheses try every label that the constraint allows, however unlikely.
  void force(const Frame& frame) {
    reached_.clear();
    for (const Id from : pruner_.guarded()) {
      constraint_->for_each_arc(beam_[from].prefix.state, [&](const Constraint::Arc& arc) {
        const double score = paths_before(from, arc.label).sum + frame[arc.label] + beam_[from].estimate;
        Step& best = best_steps_[arc.slot];
        if (!(score > best.score)) return;
        if (best.score == kImpossible) reached_.push_back(arc.slot);
        best = {score, from, arc.label};
      });
    }
    for (const int slot : reached_) {
      const Step best = std::exchange(best_steps_[slot], Step{});
      forced_.emplace_back(best.from, best.label);
    }
    std::sort(forced_.begin(), forced_.end());
    forced_.erase(std::unique(forced_.begin(), forced_.end()), forced_.end());
    for (const auto& [from, label] : forced_) enter(from, {label, frame[label]}, frame, true);
  }

  // Starts a new token. Forced ones come first, and no floor or margin stops them.
  void enter(Id from, Choice choice, const Frame& frame, bool is_forced) {
    if (paths_before(from, choice.label).sum + choice.score == kImpossible) return;
    scorer_.extend(beam_[from].prefix, choice.label, readings_,
                   [&](const Prefix& prefix, Id word) { enter(from, choice, frame, is_forced, prefix, word); });
  }

  void enter(Id from, Choice choice, const Frame& frame, bool is_forced, const Prefix& prefix, Id word) {
    const Paths& before = paths_before(from, choice.label);
    const double score = before.sum + choice.score + scorer_.estimate(prefix);
    if (!is_forced && score < best_ - margin_) return;
    const bool is_runner_up = beam_[from].is_runner_up;
    if (!is_runner_up) best_ = std::max(best_, score);

    Id& position = position_of(prefix, choice.label, is_runner_up);
    if (position == kNone) {
      if (score < floors_[is_runner_up].value) return;
      if (!is_forced) floors_[is_runner_up].see(score);
      has_new_leaders_ |= !is_runner_up;
      position = Id(beam_.size());
      add(prefix, choice.label).is_runner_up = is_runner_up;
    }
    Hypothesis& hypothesis = beam_[position];
    const double sum = log_add(hypothesis.in_label.sum, before.sum + choice.score);
    if (before.best + choice.score > hypothesis.in_label.best) {
      hypothesis.probabilities = frame.probability(choice.score);
      hypothesis.in_label = before.then(choice.score, hypothesis.probabilities);
      hypothesis.start = now_;
      hypothesis.word = word;
    }
    hypothesis.in_label.sum = sum;
  }

  Id& position_of(const Prefix& prefix, int label, bool is_runner_up) {
    if (!is_indexed_ || beam_.size() == positions_.room()) {
      positions_.reset(2 * beam_.size());
      for (Id at = 0; at < beam_.size(); ++at) positions_[beam_[at].key()] = at;
      is_indexed_ = true;
    }
    return positions_[Hypothesis::key(identity_of(prefix, label), is_runner_up)];
  }

  static Hash identity_of(const Prefix& prefix, int label) { return mix(Scorer::identity(prefix), label); }

  Hypothesis& add(const Prefix& prefix, int label) {
    Hypothesis& hypothesis = beam_.emplace_back();
    hypothesis.label = label;
    hypothesis.estimate = scorer_.estimate(prefix);
    hypothesis.identity = identity_of(prefix, label);
    hypothesis.future = mix(scorer_.future(prefix), label);
    hypothesis.prefix = prefix;
    return hypothesis;
  }

  bool matches(const Hypothesis& hypothesis) const {
    return !constraint_ || constraint_->accepts(hypothesis.prefix.state);
  }

  bool has_match() const {
    return std::any_of(beam_.begin(), beam_.end(),
                       [&](const Hypothesis& each) { return !each.is_runner_up && matches(each); });
  }

  void tidy() {
    std::vector<Id*> traces;
    for (Hypothesis& hypothesis : beam_)
      for (Paths* paths : {&hypothesis.in_blank, &hypothesis.in_label})
        if (paths->exist()) traces.push_back(&paths->trace);
    trace_.tidy(traces);
  }

  std::vector<Emission> tokens_of(const Hypothesis& hypothesis) const {
    std::vector<Emission> tokens = trace_.unsettled(hypothesis.best_paths().trace);
    if (&hypothesis.best_paths() == &hypothesis.in_label) tokens.push_back(hypothesis.token_until(now_));
    return tokens;
  }

  const Settings settings_;
  const Scorer& scorer_;
  const Constraint* const constraint_;
  const std::size_t wanted_;
  const double margin_, reach_;
  // A class's score counts so many times against the margin. So the best hypothesis tries all the classes within reach,
  // and one at the margin only the best.
  const double steepness_;

  Index now_ = 0;
  SharedScore shared_;
  Index blanks_in_a_row_ = 0;  // frames whose best class is the blank
  bool is_resting_ = false;
  double lowest_at_rest_ = INFINITY;  // of the probabilities of the frames that all paths share
  std::vector<Hypothesis> beam_;
  Trace trace_;
  Pruner pruner_;

  // These last one frame.
  std::vector<Source> sources_;
  Readings readings_;
  double best_ = 0;  // a lower bound on the best score
  Positions positions_;
  bool is_indexed_ = false, has_new_leaders_ = false;
  std::vector<Step> best_steps_;  // by slot
  Floor floors_[2];               // of the leaders and of the runners-up
  std::vector<int> reached_;
  std::vector<std::pair<Id, int>> forced_;
};

}  // namespace ctcfast::search
