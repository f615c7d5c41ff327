// Prefix beam search over one item.
//
// With p the probabilities of a frame, and each hypothesis's paths split by whether their last frame is a blank:
//   in_blank(text)     = (in_blank(text) + in_label(text)) * p(blank)
//   in_label(text + c) = (in_label(text + c) + in_blank(text) + in_label(text) unless it ends in c) * p(c)
#pragma once

#include "endings.hpp"
#include "finder.hpp"
#include "frames.hpp"
#include "pruning.hpp"

namespace ctcfast::search {

struct Settings {
  std::shared_ptr<const Scorer> scorer;
  std::size_t width;
  double margin;

  // A hotword has to be able to make up for as much as it weighs.
  double heaviest_hotword() const { return scorer->hotwords ? scorer->hotwords->heaviest : 0; }
  double search_margin() const { return std::max(margin, heaviest_hotword()); }

  // How far below a frame's best a class is still tried. Those further down seldom win, unless a constraint rules out
  // the likely ones.
  double reach() const { return std::max((scorer->constraint ? 1.5 : 0.6) * margin, heaviest_hotword()); }
};

struct Result {
  double score, acoustic, lm, confidence;
  std::vector<Emission> tokens;  // those after the settled ones
};

class Beam {
 public:
  Beam(const Settings& settings, std::size_t wanted)
      : settings_(settings),
        scorer_(*settings_.scorer),
        constraint_(scorer_.constraint.get()),
        wanted_(std::min(wanted, settings.width)),
        margin_(settings.search_margin()),
        reach_(settings.reach()),
        steepness_(reach_ < margin_ ? margin_ / reach_ : 1),
        pruner_(scorer_, settings.width, margin_, wanted > 1),
        chosen_(scorer_.alphabet->pieces.size() + 1),
        best_steps_(constraint_ ? constraint_->slots() : 0),
        floors_{Floor(settings.width), Floor(settings.width)} {
    Hypothesis& empty = beam_.spare();
    empty.prefix = scorer_.start();
    describe(empty, Constraint::kNoLabel, scorer_.estimate(empty.prefix), false);
    empty.in_blank = {0, 0, kNone};
    empty.sum = empty.probabilities = 0;
    beam_.add_spare();
    pruner_.prune(beam_, empty.score(), now_);
  }

  // Reads more frames. `on_frame` is called after each.
  template <class OnFrame>
  void read(const Kernels& kernels, const Job& job, const Item& item, OnFrame on_frame) {
    Frames frames(kernels, job, reach_, std::max<std::size_t>(settings_.width, 16), steepness_ == 1);
    frames.for_each(item, [&](const Frame& frame) {
      const int best = frame.blank.score == 0 ? frame.blank.label : frame.choices.begin()->label;
      quiet_frames_ = (quiet_frames_ + 1) * scorer_.is_quiet(best);
      if (frame.choices.empty() && !constraint_) {
        rest(frame);
      } else if (frame.is_sure) {
        follow(frame);
      } else {
        only_class_ = kSeveral;
        step(frame);
      }
      shared_.add(frame);
      ++now_;
      on_frame();
    });
  }

  std::size_t size() const { return beam_.size(); }
  std::vector<Emission>& settled() { return trace_.settled; }

  // The best distinct texts, were the item to end here. With `unfinished`, they needn't match the constraint yet.
  std::vector<Result> results(bool unfinished) const {
    Endings endings(scorer_, beam_.size());
    const auto add_all = [&](bool runners_up) {
      for (const Hypothesis* each : beam_)
        if (each->is_runner_up == runners_up && (unfinished || matches(*each))) endings.add(*each);
    };
    add_all(false);
    endings.choose_winner();
    add_all(true);

    std::vector<Result> results;
    const double shared = shared_.total();
    for (const Ending& ending : endings.best(wanted_, settings_.margin)) {
      const double lowest = std::min<double>(ending.hypothesis->best_paths().lowest, lowest_shared_);
      results.push_back({ending.score() + shared, ending.acoustic + shared, ending.lm, std::isinf(lowest) ? 1 : lowest,
                         tokens_of(*ending.hypothesis)});
    }
    return results;
  }

 private:
  // Paths this far below the floor can't make a new hypothesis, and would add under 1% to one that the beam has.
  static constexpr double kWorthAdding = 5;

  // The frames after which a row whose best classes write no letter is a silence. Its small doubts would add up to
  // letters, since each frame is another place for one. So unless the search is exact, a label's places in a silence
  // count only as much as so many of the best.
  static constexpr Index kSilence = 8;

  // Later in a silence, faint labels aren't tried at all. A hotword's bonus could pay for one in every frame.
  static constexpr Index kLongSilence = 24;
  static constexpr double kFaintestInSilence = -3.5;

  static constexpr int kBlank = -1, kSeveral = -2;  // for `only_class_`

  // The best way into a slot of the constraint, from a guarded hypothesis.
  struct Step {
    double score = kImpossible;
    Hypothesis* from;
    int label;
  };

  // Most frames offer nothing but a blank. That changes no ranks, and after the first of a row only the shared score.
  void rest(const Frame& frame) {
    lowest_shared_ = std::min(lowest_shared_, frame.blank.probability);
    if (std::exchange(only_class_, kBlank) == kBlank) return;
    for (Hypothesis* each : beam_) {
      finish_paths(*each);
      each->in_blank.follow(each->before, 0, INFINITY);
      each->in_label = {};
    }
  }

  // Most others offer one label. A second of a row changes as little, and a lone hypothesis can take it in place.
  void follow(const Frame& frame) {
    const Choice choice = *frame.choices.begin();
    if (std::exchange(only_class_, choice.label) == choice.label) {
      lowest_shared_ = std::min(lowest_shared_, choice.probability);
      for (Hypothesis* each : beam_) each->probabilities += choice.probability;
      return;
    }
    Hypothesis& only = beam_[0];
    if (beam_.size() > 1 || only.is_runner_up || (only.label == choice.label && only.in_label.exist()) ||
        !scorer_.is_plain(only.prefix, choice.label))
      return step(frame);
    finish_paths(only);
    scorer_.extend_plainly(only.prefix, choice.label);
    describe(only, choice.label, scorer_.estimate(only.prefix), false);
    start_token(only, only.before, choice, kNone);
    scorer_.prefetch(only.prefix);
    if (trace_.is_untidy()) tidy();
  }

  void step(const Frame& frame) {
    if (!pruner_.best()) return;
    const Id size = beam_.size();
    const bool may_force = constraint_ && !(frame.is_padding && has_match());
    forced_.clear();
    for (Floor& floor : floors_) floor.reset();
    stay(frame);
    if (may_force) force(frame);
    const double faintest = is_quiet_for(kLongSilence) ? kFaintestInSilence : kImpossible;
    for (const Choice& choice : frame.choices)
      if (choice.score < faintest || !extend(size, choice)) break;
    pruner_.prune(beam_, sum_paths(size), now_);
    if (pruner_.best()) scorer_.prefetch(pruner_.best()->prefix);
    if (trace_.is_untidy()) tidy();
  }

  bool is_quiet_for(Index frames) const { return quiet_frames_ > frames && std::isfinite(margin_); }

  // Sets the sums of the first `size` hypotheses, which the new ones have already. Gives the best leader's score.
  double sum_paths(Id size) {
    const bool is_silent = is_quiet_for(kSilence);
    double best_score = kImpossible;
    for (Id at = size; at < beam_.size(); ++at)
      if (!beam_[at].is_runner_up) best_score = std::max(best_score, beam_[at].score());
    for (Id at = 0; at < size; ++at) {
      Hypothesis* const each = &beam_[at];
      const double in_blank = each->in_blank.sum, in_label = each->in_label.sum;
      each->sum = log_add(in_blank, in_label);
      if (is_silent) each->sum = std::min(each->sum, std::max(in_blank, in_label + std::log(kSilence)));
      if (!each->is_runner_up) best_score = std::max(best_score, each->score());
    }
    return best_score;
  }

  // Sets its `before`: both kinds of paths as one, with the best one's last token finished.
  void finish_paths(Hypothesis& hypothesis) {
    const Paths &in_blank = hypothesis.in_blank, &in_label = hypothesis.in_label;
    if (in_blank.best >= in_label.best)
      return hypothesis.before.set(hypothesis.sum, in_blank.best, in_blank.trace, in_blank.lowest);
    const Id finished = trace_.add(in_label.trace, hypothesis.token_until(now_));
    hypothesis.before.set(hypothesis.sum, in_label.best, finished, in_label.lowest);
  }

  // Each hypothesis goes on with a blank, or with more of its label.
  void stay(const Frame& frame) {
    // The frame's best class scores 0, so the best hypothesis can always go on. Under a constraint it may not.
    const double cutoff = steepness_ == 1 ? kImpossible : pruner_.best()->score() - margin_;
    const auto least_for = [&](double score) { return score == 0 ? kImpossible : cutoff - steepness_ * score; };
    const Choice blank = frame.blank;
    const double least_for_blank = least_for(blank.score);
    double best = kImpossible;
    finder_.reset();
    for (const Choice& choice : frame.choices) chosen_[choice.label + 1] = &choice;
    for (Hypothesis* each : beam_) {
      finish_paths(*each);
      Paths &in_blank = each->in_blank, &in_label = each->in_label;
      if (steepness_ == 1 || chosen_[each->label + 1]) {  // or else its label is out of reach
        each->before_in_blank = in_blank;
        const Choice repeat = steepness_ == 1 ? frame.repeat_of(each->label) : *chosen_[each->label + 1];
        const bool is_near = in_label.sum + each->estimate > least_for(repeat.score);
        in_label.follow(in_label, only_if(is_near, repeat.score), repeat.probability);
        each->probabilities += repeat.probability;
        finder_.add(beam_, *each);
      } else {
        in_label.sum = in_label.best = kImpossible;
      }
      in_blank.follow(each->before, only_if(each->score() > least_for_blank, blank.score), blank.probability);
      if (!each->is_runner_up) best = std::max(best, std::max(in_blank.sum, in_label.sum) + each->estimate);
    }
    for (const Choice& choice : frame.choices) chosen_[choice.label + 1] = nullptr;
    best_ = best;
  }

  // The first `size` hypotheses try the label, if they are near enough. False if none is, nor will be for a worse one.
  bool extend(Id size, const Choice& choice) {
    if (tried_.size() < size) tried_.resize(2 * size);
    const double cutoff = best_ - margin_ - steepness_ * choice.score;
    std::size_t count = 0;
    for (Id at = 0; at < size; ++at) {
      const Hypothesis& from = beam_[at];
      const double score = from.before.sum + from.estimate;
      tried_[count] = &from;
      count += (score >= cutoff) & (score + choice.score >= floors_[from.is_runner_up].value - kWorthAdding);
    }
    if (scorer_.alphabet->pieces[choice.label][0] == ' ')
      for (std::size_t at = 0; at < count; ++at) scorer_.prefetch(tried_[at]->prefix);
    for (std::size_t at = 0; at < count; ++at)
      if (forced_.empty() || !is_forced(*tried_[at], choice.label)) enter(*tried_[at], choice, false);
    return count;
  }

  // Guarded hypotheses try every label that the constraint allows, however unlikely.
  void force(const Frame& frame) {
    reached_.clear();
    for (Hypothesis* from : pruner_.guarded()) {
      constraint_->for_each_arc(from->prefix.state, [&](const Constraint::Arc& arc) {
        const double score = from->paths_before(arc.label).sum + frame[arc.label] + from->estimate;
        Step& best = best_steps_[arc.slot];
        if (!(score > best.score)) return;
        if (best.score == kImpossible) reached_.push_back(arc.slot);
        best = {score, from, arc.label};
      });
    }
    for (const int slot : reached_) {
      const Step best = std::exchange(best_steps_[slot], Step{});
      if (is_forced(*best.from, best.label)) continue;
      const std::pair<const Hypothesis*, int> forced(best.from, best.label);
      forced_.insert(std::lower_bound(forced_.begin(), forced_.end(), forced), forced);
      enter(*best.from, {best.label, frame[best.label], frame.probability(frame[best.label])}, true);
    }
  }

  bool is_forced(const Hypothesis& from, int label) const {
    return std::binary_search(forced_.begin(), forced_.end(), std::pair(&from, label));
  }

  // Starts a new token. Forced ones come first, and no floor or margin stops them.
  void enter(const Hypothesis& from, const Choice& choice, bool is_forced) {
    if (from.paths_before(choice.label).sum + choice.score == kImpossible) return;
    if (scorer_.is_plain(from.prefix, choice.label)) {
      Prefix& prefix = beam_.spare().prefix = from.prefix;
      if (scorer_.extend_plainly(prefix, choice.label)) offer_spare(from, choice, is_forced, kNone);
      return;
    }
    scorer_.extend(from.prefix, choice.label, readings_, [&](const Prefix& prefix, Id word) {
      beam_.spare().prefix = prefix;
      offer_spare(from, choice, is_forced, word);
    });
  }

  // The beam's spare hypothesis has the new text. It is added, or else its paths go to the one that has that text.
  void offer_spare(const Hypothesis& from, const Choice& choice, bool is_forced, Id word) {
    Hypothesis& spare = beam_.spare();
    const Paths& before = from.paths_before(choice.label);
    const double estimate = scorer_.estimate(spare.prefix), score = before.sum + choice.score + estimate;
    if (!is_forced && score < best_ - margin_) return;
    if (!from.is_runner_up) best_ = std::max(best_, score);
    describe(spare, choice.label, estimate, from.is_runner_up);

    if (Hypothesis* const known = finder_.find(beam_, spare.key())) return join(*known, before, choice, word);
    if (score < floors_[from.is_runner_up].value) return;
    if (!is_forced) floors_[from.is_runner_up].see(score);
    finder_.add(beam_, spare);
    start_token(spare, before, choice, word);
    beam_.add_spare();
  }

  void describe(Hypothesis& hypothesis, int label, double estimate, bool is_runner_up) const {
    hypothesis.label = label;
    hypothesis.is_runner_up = is_runner_up;
    hypothesis.estimate = estimate;
    hypothesis.identity = Scorer::identity(hypothesis.prefix, label);
  }

  // Its only paths become those that enter its label in this frame.
  void start_token(Hypothesis& hypothesis, const Paths& before, const Choice& choice, Id word) const {
    hypothesis.in_blank.sum = hypothesis.in_blank.best = kImpossible;
    enter_label(hypothesis, before, choice, word);
    hypothesis.sum = hypothesis.in_label.sum;
  }

  void join(Hypothesis& hypothesis, const Paths& before, const Choice& choice, Id word) const {
    const double sum = log_add(hypothesis.in_label.sum, before.sum + choice.score);
    if (before.best + choice.score > hypothesis.in_label.best) enter_label(hypothesis, before, choice, word);
    hypothesis.in_label.sum = sum;
    if (!hypothesis.in_blank.exist()) hypothesis.sum = sum;
  }

  void enter_label(Hypothesis& hypothesis, const Paths& before, const Choice& choice, Id word) const {
    hypothesis.in_label.follow(before, choice.score, choice.probability);
    hypothesis.probabilities = choice.probability;
    hypothesis.start = now_;
    hypothesis.word = word;
  }

  bool matches(const Hypothesis& hypothesis) const {
    return !constraint_ || constraint_->accepts(hypothesis.prefix.state);
  }

  bool has_match() const {
    return std::any_of(beam_.begin(), beam_.end(),
                       [&](const Hypothesis* each) { return !each->is_runner_up && matches(*each); });
  }

  void tidy() {
    std::vector<Id*> traces;
    for (Hypothesis* each : beam_)
      for (Paths* paths : {&each->in_blank, &each->in_label})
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
  Index quiet_frames_ = 0;           // in a row
  int only_class_ = kSeveral;        // that the last frame offered
  double lowest_shared_ = INFINITY;  // of the probabilities of the frames that all paths share
  Hypotheses beam_;
  Trace trace_;
  Pruner pruner_;

  // These last one frame.
  std::vector<const Choice*> chosen_;  // by label, from kNoLabel on
  std::vector<const Hypothesis*> tried_;
  Readings readings_;
  double best_ = 0;  // a lower bound on the best score
  Finder finder_;
  std::vector<Step> best_steps_;  // by slot
  Floor floors_[2];               // of the leaders and of the runners-up
  std::vector<int> reached_;
  std::vector<std::pair<const Hypothesis*, int>> forced_;
};

}  // namespace ctcfast::search
