// An item's probabilities by class, so that a vector holds one class over a strip of frames.
//
// An entry is a probability as a plain double. One that is too small for that is held as its logarithm, which its sign
// gives away. The frames of padding are certain to be blank, so they change no text's probability.
#pragma once

#include <cmath>

#include "../checkpoints.hpp"

namespace ctcfast::CTCFAST_BUILD {

// The probabilities that entries stand for, however small.
CTCFAST_INLINE Scaled exactly(Vec entries) {
  const Scaled plain = select(entries > 0, Scaled::of(entries), Scaled::zero());
  if (!any(entries < 0)) return plain;
  Scaled tiny;
  Scaled::from_logs(&tiny, 1, [&](Index) { return ShiftedLog{min(entries, Vec{}), Vec{}, Vec{}}; });
  return select(entries < 0, tiny, plain);
}

// The same, with 0 for those that are too small.
CTCFAST_INLINE Vec plainly(Vec entries) { return max(entries, Vec{}); }

// A sum of their products that is at least this has lost nothing that matters to those, or to underflow.
constexpr double kLeastPlainSum = 0x1p-900;

// Fills in some frames of the table. Without the softmax, each frame's scores are measured from its highest, and
// `offset` is the sum of those. It is NaN if a frame is broken.
inline Status tabulate(const Job& job, const Item& item, const TablePart& part, double& offset) {
  constexpr double kLeastPlainLog = -680;  // which leaves room to divide by the softmax's denominator
  const double least_log = job.use_softmax ? -kLossLimit : -kInfinity;
  const Index classes = job.classes;
  const ClassTable table = part.table;
  Arena arena(thread_workspace());
  Vec* const scores = arena.take<Vec>(max(classes, kLanes));
  Vec* const exps = arena.take<Vec>(classes);
  Vec offsets{};
  for (Index frame = part.begin; frame < part.end; frame += kLanes) {
    throw_if_stopped(job);
    const Span strip{frame, min(frame + kLanes, item.frames)};
    const Mask counts = lane_numbers() < Real(strip.size());
    if (strip.size() > 0) with_rows(item.logits, classes, [&](auto rows) { rows.read_columns(strip, scores); });
    if (strip.size() < kLanes)
      for (Index c = 0; c < classes; ++c)
        scores[c] = select(counts, scores[c], broadcast(c == job.blank ? 0 : -kInfinity));

    Vec highest = highest_of(classes, [=](Index c) CTCFAST_INLINE_LAMBDA { return scores[c]; }), sum{};
    if (!job.use_softmax) highest = select(highest == -kInfinity, Vec{}, highest);
    for (Index c = 0; c < classes; ++c) {
      __builtin_prefetch(table.column(c) + frame, 1, 2);
      sum += exps[c] = exp(scores[c] - highest);
    }
    offsets += select(sum != sum, sum, job.use_softmax ? Vec{} : highest);
    if (!job.use_softmax) sum = broadcast(1);

    const Vec scale = 1 / sum, log_sum = log(Scaled::of(sum));
    for (Index c = 0; c < classes; ++c) {
      const Vec score = (scores[c] - highest) - log_sum;
      const Vec tiny = select(score > least_log, score, Vec{});
      store<double>(table.column(c) + frame, select(score > kLeastPlainLog, exps[c] * scale, tiny));
    }
  }
  offset = lane_sum(offsets);
  return kDone;
}

}  // namespace ctcfast::CTCFAST_BUILD
