// What may come after a prefix. The probability that a text starts with the prefix and then label c is the sum over
// frames of total[frame] * p(c in frame). For all prefixes and all classes, that is a product of two matrices.
#pragma once

#include "state.hpp"

namespace ctcfast::CTCFAST_BUILD {

// That sum for one label, however small it is. The paths need at least `least_frames` before it.
inline Scaled starting_with(const ClassTable& table, const ByFrame& open, Index label, Index least_frames) {
  Scaled sum = Scaled::zero();
  for (Index frame = least_frames / kLanes * kLanes; frame < table.frames; frame += kLanes) {
    const Vec entries = load<double>(table.column(label) + frame);
    if (any(entries != 0)) sum = sum + open.strip(frame) * exactly(entries);
  }
  return lane_total(sum);
}

// After a prefix's state comes the probability that the text starts with it.
inline ByFrame start_probability(double* state, const ClassTable& table) {
  return {state + state_size(table), state + state_size(table) + 1};
}

// Works out the states of prefixes, in their order.
inline Status extend_prefixes(const Job& job, const Prefixes& prefixes) {
  const ClassTable& table = prefixes.table;
  for (const Prefix* prefix = prefixes.all; prefix < prefixes.all + prefixes.count; ++prefix) {
    const State state(prefix->state, table);
    if (!prefix->parent) start_state<kAlpha>(job, table, state);
    const State known(prefix->parent ? prefix->parent : prefix->state, table);
    Scaled probability = Scaled::one();
    for (Index i = prefix->parent ? prefix->length - 1 : 0; i < prefix->length; ++i) {
      const ByFrame& open = known.open_to(i && prefix->labels[i] == prefix->labels[i - 1]);
      if (i == prefix->length - 1) probability = starting_with(table, open, prefix->labels[i], i);
      extend<kAlpha>(job, table, open, prefix->labels[i], state, {i / kLanes * kLanes, table.frames});
    }
    const ByFrame saved = start_probability(prefix->state, table);
    saved.mantissas[0] = probability.mantissa[0], saved.exponents[0] = probability.exponent[0];
  }
  return kDone;
}

// A prefix's row of the product, given that the text starts with it. Its weights are then probabilities too, so plain
// doubles lose at most 2^-980 of each term. A sum that is too small to bear that is done again exactly.
class Continuation {
 public:
  Continuation() = default;
  Continuation(const Job& job, const ClassTable& table, const Prefix& prefix, Arena& arena)
      : weights(arena.take<Vec>(table.frames / kLanes)), strips{table.frames / kLanes, 0}, table_(&table),
        prefix_(&prefix), state_(prefix.state, table), blank_(job.blank) {
    const Scaled given = start_probability(prefix.state, table).in_all_lanes(0);
    inverse_ = {1 / given.mantissa, -given.exponent};
    log_given_ = log(given)[0];
    for (Index strip = 0; strip < table.frames / kLanes; ++strip) {
      weights[strip] = is_possible() ? (state_.total.strip(strip * kLanes) * inverse_).over(Vec{}) : Vec{};
      if (any(weights[strip] != 0)) strips = {min(strips.begin, strip), strip + 1};
    }
  }

  Vec* weights;
  Span strips;  // outside which the weights are 0

  // Turns the product's sums for these classes into their scores.
  void finish(double* sums, const Index* classes, Index count) const {
    const Index last = prefix_->length ? prefix_->labels[prefix_->length - 1] : blank_;
    for (Index k = 0; k < count; k += kLanes) {
      const Vec sum = load<double>(sums + k);
      const Mask c = *reinterpret_cast<const Mask*>(classes + k);
      store<double>(sums + k, is_possible() ? min(log(Scaled::of(sum)), Vec{}) : broadcast(-kInfinity));
      unsigned lanes = is_possible() ? lane_bits((sum < kLeastPlainSum) | (c == blank_) | (c == last)) : 0;
      for (; lanes; lanes &= lanes - 1) {
        const Index at = k + __builtin_ctz(lanes);
        if (at < count) sums[at] = exact_score(classes[at], classes[at] == last);
      }
    }
  }

 private:
  bool is_possible() const { return log_given_ >= -kLossLimit; }

  double exact_score(Index c, bool is_repeat) const {
    const Scaled joint =
        c == blank_ ? ending(*table_, state_) : starting_with(*table_, state_.open_to(is_repeat), c, prefix_->length);
    const double score = log(joint * inverse_)[0];
    return score + log_given_ < -kLossLimit ? -kInfinity : score < 0 ? score : 0;
  }

  const ClassTable* table_;
  const Prefix* prefix_;
  State state_;
  Scaled inverse_;
  double log_given_;
  Index blank_;
};

// The sums of a tile stay in registers.
constexpr int kTileRows = 5, kTileClasses = kVectorBytes == 64 ? 4 : 2;

// One tile of the product. A sum has the same bits in any tile, since zeros add nothing.
template <int kRows>
void multiply_tile(const ClassTable& table, const Continuation* rows, const Index* classes, double* sums, Index pitch) {
  Span strips = rows->strips;
  for (const Continuation* row = rows + 1; row < rows + kRows; ++row)
    strips = {min(strips.begin, row->strips.begin), max(strips.end, row->strips.end)};
  Vec tile[kRows][kTileClasses] = {};
  for (Index strip = strips.begin; strip < strips.end; ++strip) {
    Vec p[kTileClasses];
    unroll<kTileClasses>([&](int k) CTCFAST_INLINE_LAMBDA {
      p[k] = plainly(load<double>(table.column(classes[k]) + strip * kLanes));
    });
    unroll<kRows>([&](int n) CTCFAST_INLINE_LAMBDA {
      const Vec weight = rows[n].weights[strip];
      unroll<kTileClasses>([&](int k) CTCFAST_INLINE_LAMBDA { tile[n][k] = multiply_add(weight, p[k], tile[n][k]); });
    });
  }
  unroll<kRows>([&](int n) CTCFAST_INLINE_LAMBDA {
    unroll<kTileClasses>([&](int k) CTCFAST_INLINE_LAMBDA { sums[n * pitch + k] = lane_sum(tile[n][k]); });
  });
}

// Scores the same columns for several prefixes. If those are candidates, there is only one.
inline void score_together(const Job& job, const Prefixes& task, const Prefix* prefixes, Index count) {
  Arena arena(thread_workspace());
  const Index columns = task.end - task.begin, pitch = ceil_div(columns, kBlock) * kBlock;
  Index* const classes = arena.take<Index>(pitch);
  for (Index k = 0; k < pitch; ++k) {
    const Index column = min(task.begin + k, task.end - 1);
    classes[k] = prefixes->candidates ? prefixes->candidates[column] : column;
  }
  Continuation* const rows = arena.take<Continuation>(count);
  for (Index n = 0; n < count; ++n) rows[n] = Continuation(job, task.table, prefixes[n], arena);

  double* const sums = arena.filled<double>(count * pitch, 1);
  for (Index k = 0; k < columns; k += kTileClasses) {
    throw_if_stopped(job);
    for (Index n = 0; n < count; n += kTileRows)
      unroll<kTileRows>([&](auto i) CTCFAST_INLINE_LAMBDA {
        constexpr int kRows = decltype(i)::value + 1;
        if (min(count - n, kTileRows) == kRows)
          multiply_tile<kRows>(task.table, rows + n, classes + k, sums + n * pitch + k, pitch);
      });
  }
  for (Index n = 0; n < count; ++n) {
    throw_if_stopped(job);
    const double* const scores = sums + n * pitch;
    rows[n].finish(sums + n * pitch, classes, columns);
    const auto write = [&](auto* row) { std::copy(scores, scores + columns, row + task.begin); };
    if (task.dtype == kFloat64) write(reinterpret_cast<double*>(prefixes[n].scores));
    else write(reinterpret_cast<float*>(prefixes[n].scores));
  }
}

// Writes some columns of the prefixes' scores, once their states are known.
inline Status score_prefixes(const Job& job, const Prefixes& task) {
  const Index together = task.all->candidates ? 1 : task.count;
  for (Index n = 0; n < task.count; n += together) score_together(job, task, task.all + n, together);
  return kDone;
}

}  // namespace ctcfast::CTCFAST_BUILD
