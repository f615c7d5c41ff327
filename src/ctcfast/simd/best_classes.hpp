// The best class of each frame.
#pragma once

#include "checkpoints.hpp"

namespace ctcfast::CTCFAST_BUILD {

// In each lane, the highest of the scores that it has seen, and the lowest class that had it.
struct Best {
  Vec score = broadcast(-kInfinity);
  Mask index{}, nan{};

  // Classes have to come in rising order.
  CTCFAST_INLINE void see(Vec scores, Mask classes) {
    index = scores > score ? classes : index;
    score = max(scores, score);
    nan |= scores != scores;
  }
};

// Short rows are transposed, so that each lane follows one frame.
template <class Rows>
void best_of_columns(const Rows& rows, Index count, Span strip, Vec* columns, Index* classes) {
  rows.read_columns(strip, columns);
  Best best;
  for (int c = 0; c < count; ++c) best.see(columns[c], Mask{} + c);
  for (int i = 0; i < strip.size(); ++i) classes[strip.begin + i] = best.nan[i] ? -1 : best.index[i];
}

template <class Rows>
Index best_of_row(const Rows& rows, Index frame, Inflow inflow) {
  const Mask lanes = __builtin_convertvector(lane_numbers(), Mask);
  Best best;
  int steps = 0;
  rows.for_each_vector([&](Index c) CTCFAST_INLINE_LAMBDA {
    if (steps++ % kStreams == 0) inflow.step();
    best.see(rows.read(frame, c), lanes + int(c));
  });
  if (any(best.nan)) return -1;
  constexpr int kNone = std::numeric_limits<int>::max();
  const Mask tied = best.score == lane_max(best.score) ? best.index : Mask{} + kNone;
  auto lowest = tied[0];
  for (int i = 1; i < kLanes; ++i) lowest = tied[i] < lowest ? tied[i] : lowest;
  return lowest;
}

// Sets classes[frame] for each counted frame: the lowest class on a tie, and -1 if the frame holds NaN.
inline Status best_classes(const Job& job, const Item& item, Index* classes) {
  constexpr Index kMostColumns = 64;
  Vec columns[kMostColumns];
  with_rows(item.logits, job.classes, [&](const auto rows) {
    for_each_strip({0, item.frames}, [&](int, Span strip) {
      throw_if_stopped(job);
      if (job.classes <= kMostColumns) return best_of_columns(rows, job.classes, strip, columns, classes);
      for (Index frame = strip.begin; frame < strip.end; ++frame)
        classes[frame] = best_of_row(rows, frame, Inflow(item, job.classes, frame, false));
    });
  });
  return kDone;
}

}  // namespace ctcfast::CTCFAST_BUILD
