// The best path of one item: the lattice's recursion over log-scores, with max for + and + for *.
//
// One sweep finds the best score and leaves checkpoints. The path is then traced from its end, a block at a time, by
// replaying just the tiles that it can have come through. Scores are doubles: a float's sum would lose the low bits
// that tell two long paths apart. `score_path` then gives the path's frames and tokens their scores.
#pragma once

#include <cmath>

#include "pruning.hpp"
#include "softmax.hpp"

namespace ctcfast::CTCFAST_BUILD {

struct Score {
  Vec log;

  static Score zero() { return {broadcast(-kInfinity)}; }
  static Score one() { return {Vec{}}; }
  static Score of(Vec x) {
    for (int lane = 0; lane < kLanes; ++lane) x[lane] = std::log(x[lane]);
    return {x};
  }

  template <class LogOf>
  static CTCFAST_INLINE void from_logs(Score* scores, Index count, LogOf log_of) {
    for (Index i = 0; i < count; ++i) scores[i] = {log_of(i).x - log_of(i).shift};
  }

  template <class Move, class... Operands>
  static CTCFAST_INLINE Score rearranged(Move move, const Operands&... operands) {
    return {move(operands.log...)};
  }
};

CTCFAST_INLINE Score operator+(Score a, Score b) { return {max(a.log, b.log)}; }
CTCFAST_INLINE Score operator*(Score a, Score b) { return {a.log + b.log}; }
CTCFAST_INLINE Score normalised(Score x) { return x; }

// As `SumCeiling`. No emission is above its frame's shift, so a path can only lose.
struct ScoreCeiling {
  static double margin(const Job&, const Target&) { return 0; }
  void add_block() {}
  double bits() const { return 0; }
  static CTCFAST_INLINE Vec bits_of(Score cell) { return cell.log * Real(kLog2E); }
};

// A score and its path's back-pointers. Blank i is state 2i and label i is state 2i + 1. A frame moves a path on by
// at most two states, so each state's low two bits are enough: `trail` packs a block's worth into a whole number.
struct Traced {
  Vec log, trail;

  static Traced zero() { return {Score::zero().log, Vec{}}; }

  template <class Move, class... Operands>
  static CTCFAST_INLINE Traced rearranged(Move move, const Operands&... operands) {
    return {move(operands.log...), move(operands.trail...)};
  }
};

// The recursion puts staying in a state on the left, so that is what a tie does.
CTCFAST_INLINE Traced operator+(Traced a, Traced b) { return select(b.log > a.log, b, a); }
CTCFAST_INLINE Traced operator*(Traced a, Score b) { return {a.log + b.log, a.trail}; }
CTCFAST_INLINE Traced normalised(Traced x) { return x; }

// Writes the path, from the last frame back.
class Tracer {
 public:
  Tracer(const Sweep<kAlpha, Score>& sweep, const Item& item, const Path& path, Index last_state, Arena& arena)
      : sweep_(sweep), item_(item), path_(path), row_(arena.take<Cells<Traced>>(sweep.target.tiles)),
        class_of_state_(arena.filled(2 * item.length + 1, sweep.job.blank)),
        starts_(arena.filled<std::int32_t>(2 * item.length + 2, item.frames)), state_(last_state) {
    for (Index i = 0; i < item.length; ++i) class_of_state_[2 * i + 1] = item.labels[i];
  }

  // The tile of the state that the trace has got back to.
  Span wanted() const { return {state_ / 2 / kLanes, state_ / 2 / kLanes + 1}; }

  Span operator()(Index block, Span tiles) {
    static_assert(kSingle || 2 * (kBlock + 1) <= kMantissaBits, "a trail has to be exact");
    Vec blank_bits;
    for (int lane = 0; lane < kLanes; ++lane) blank_bits[lane] = 2 * lane % 4;
    const Vec label_bits = blank_bits + 1;
    for (Index tile = tiles.begin; tile < tiles.end; ++tile)
      row_[tile] = {{sweep_.row[tile].blank.log, blank_bits}, {sweep_.row[tile].label.log, label_bits}};
    sweep_block<kAlpha>(row_, tiles, sweep_.target, sweep_.emissions,
                        [=](Index, Index, Cells<Traced>& cells) CTCFAST_INLINE_LAMBDA {
                          cells.blank.trail = multiply_add(cells.blank.trail, broadcast(4), blank_bits);
                          cells.label.trail = multiply_add(cells.label.trail, broadcast(4), label_bits);
                        });

    Index state = state_;
    const Cells<Traced>& last = row_[wanted().begin];
    auto trail = std::uint64_t((state % 2 ? last.label : last.blank).trail[state / 2 % kLanes]);
    const Span frames = block_frames(block, item_.frames);
    for (Index frame = frames.end - 1; frame >= frames.begin; --frame) {
      path_.classes[frame] = class_of_state_[state];
      starts_[state] = frame;
      trail >>= 2;
      state -= (state - trail) & 3;  // back to the nearest state that has those low bits
    }
    state_ = state;
    return wanted();
  }

  // A label ends where the blank after it starts, or if the path skips that, where the next label does.
  void write_tokens() const {
    for (Index i = 0; i < item_.length; ++i)
      path_.tokens[i] = {item_.labels[i], starts_[2 * i + 1], min(starts_[2 * i + 2], starts_[2 * i + 3]), 0};
  }

 private:
  const Sweep<kAlpha, Score>& sweep_;
  const Item& item_;
  const Path& path_;
  Cells<Traced>* const row_;
  std::int32_t *const class_of_state_, *const starts_;  // by state
  Index state_;
};

// Sets `loss` to 0 if there is a path, and otherwise to infinity or NaN, as the loss would be.
inline Status find_path(const Job& job, const Item& item, const Path& path, double& loss) {
  loss = item.frames < item.min_frames ? INFINITY : 0;
  if (loss || !item.frames) return kDone;

  Arena arena(thread_workspace());
  const Target target(job, item, arena);
  Emissions<Score> emissions(job, item, target, {0, target.blocks}, kTargetClasses, true, arena);
  const Sweep<kAlpha, Score> sweep(job, target, emissions, nullptr, arena);
  Checkpoints checkpoints(sweep, {0, target.blocks}, target.all_tiles(), true, arena);
  const auto score = [&](Index state) {
    const Cells<Score>& cells = sweep.row[state / 2 / kLanes];
    return (state % 2 ? cells.label : cells.blank).log[state / 2 % kLanes];
  };

  Pruner pruner(sweep, checkpoints, ScoreCeiling());
  Index last;
  do {
    pruner.record([&](Index block) { emissions.read(block); });
    if (emissions.saw_nan_or_infinity()) return loss = NAN, kDone;
    last = 2 * item.length;
    if (last && score(last - 1) > score(last)) --last;
  } while (!pruner.is_proved(score(last) * Real(kLog2E)));
  if (score(last) == -kInfinity) return loss = INFINITY, kDone;

  Tracer tracer(sweep, item, path, last, arena);
  checkpoints.unwind(tracer.wanted(), tracer);
  tracer.write_tokens();
  return kDone;
}

// After `find_path`, sets the path's scores, each token's confidence, and `loss` to minus the path's score.
inline Status score_path(const Job& job, const Item& item, const Path& path, double& loss) {
  if (item.frames < item.min_frames) return kDone;
  const bool has_path = loss == 0;  // without one, a NaN in the softmax still has to be found
  Arena arena(thread_workspace());
  Softmax softmax(job, item, arena);
  Real* const scores = reinterpret_cast<Real*>(path.scores);
  double sum = 0;
  bool saw_nan = std::isnan(loss);
  for_each_strip({0, item.frames}, [&](int, Span strip) {
    throw_if_stopped(job);
    const Denominators denominators = job.use_softmax ? softmax.denominators(strip) : Denominators{};
    Vec raw{};
    if (has_path) {
      Index classes[kLanes];
      for (int i = 0; i < strip.size(); ++i) classes[i] = class_of_frame(path.classes[strip.begin + i]);
      with_rows(item.logits, job.classes, [&](auto rows) { raw = rows.pick(strip, classes); });
    }
    for (int i = 0; i < strip.size(); ++i) {
      const Real log_sum = job.use_softmax ? std::log(Real(denominators.sum[i])) : 0;
      scores[strip.begin + i] = (raw[i] - denominators.highest[i]) - log_sum;
      sum += has_path ? scores[strip.begin + i] : 0;
      saw_nan |= std::isnan(log_sum);
    }
  });
  loss = saw_nan ? NAN : !has_path || -sum > kLossLimit ? INFINITY : -sum;

  for (Index i = 0; has_path && i < item.length; ++i) {
    Token& token = path.tokens[i];
    for (Index frame = token.start; frame < token.end; ++frame)  // a raw score can overflow a float
      token.confidence += job.use_softmax ? std::exp(scores[frame]) : std::exp(double(scores[frame]));
    token.confidence /= token.end - token.start;
  }
  return kDone;
}

}  // namespace ctcfast::CTCFAST_BUILD
