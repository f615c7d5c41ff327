// The best class of each frame, and the scores and tokens of the path that they make.
#pragma once

#include <cmath>

#include "checkpoints.hpp"
#include "softmax.hpp"

namespace ctcfast::CTCFAST_BUILD {

// In each lane, the highest and the lowest of the scores that it has seen, and the first class that had the highest.
struct Best {
  Vec score = broadcast(-kInfinity), lowest = broadcast(kInfinity);
  Mask index{}, nan{};

  // Classes have to come in rising order.
  CTCFAST_INLINE void see(Vec scores, Mask classes) {
    index = scores > score ? classes : index;
    score = max(scores, score);
    lowest = min(scores, lowest);
    nan |= scores != scores;
  }
};

constexpr int kNanFrame = -1;

// Short rows are transposed, so that each lane follows one frame.
template <class Rows>
void best_of_columns(const Job& job, const Rows& rows, Span strip, Vec* columns, Index* classes) {
  rows.read_columns(strip, columns);
  Best best;
  for (int c = 0, count = job.classes; c < count; ++c) best.see(columns[c], Mask{} + c);
  const Mask chosen = best.score == best.lowest ? Mask{} + job.blank : best.index;
  const Mask checked = best.nan != 0 ? Mask{} + kNanFrame : chosen;
  for (int i = 0; i < strip.size(); ++i) classes[strip.begin + i] = checked[i];
}

template <class Rows>
Index best_of_row(const Job& job, const Rows& rows, Index frame, RowPrefetcher prefetcher) {
  const Mask lanes = __builtin_convertvector(lane_numbers(), Mask);
  Best best;
  int steps = 0;
  rows.for_each_vector([&](Index c) CTCFAST_INLINE_LAMBDA {
    if (steps++ % kStreams == 0) prefetcher.step();
    best.see(rows.read(frame, c), lanes + int(c));
  });
  if (any(best.nan)) return kNanFrame;
  const Real highest = lane_max(best.score);
  if (!any(best.lowest < highest)) return job.blank;
  constexpr int kNone = std::numeric_limits<int>::max();
  const Mask tied = best.score == highest ? best.index : Mask{} + kNone;
  auto first = tied[0];
  for (int i = 1; i < kLanes; ++i) first = tied[i] < first ? tied[i] : first;
  return first;
}

// Sets classes[frame] over a strip: the lowest of the best, the blank if all tie, and kNanFrame if one is NaN.
template <class Rows>
void best_of_strip(const Job& job, const Item& item, const Rows& rows, Span strip, Index* classes) {
  constexpr Index kMostColumns = 64;
  Vec columns[kMostColumns];
  throw_if_stopped(job);
  if (job.classes <= kMostColumns) return best_of_columns(job, rows, strip, columns, classes);
  for (Index frame = strip.begin; frame < strip.end; ++frame)
    classes[frame] = best_of_row(job, rows, frame, RowPrefetcher(item, job.classes, frame, false));
}

// Receives each frame's score and probability in turn, and makes a token of each run of a label.
class RunWriter {
 public:
  RunWriter(const Job& job, const Path& path) : path_(path), blank_(job.blank), run_{blank_, 0, 0, 0} {}

  CTCFAST_INLINE void add(Index frame, Real score, double probability) {
    reinterpret_cast<Real*>(path_.scores)[frame] = score;
    if (path_.classes[frame] != run_.label) {
      end_run(frame);
      run_ = {path_.classes[frame], frame, frame, 0};
    }
    run_.confidence += probability;
  }

  void finish(Index frames) {
    end_run(frames);
    *path_.token_count = count_;
  }

 private:
  CTCFAST_INLINE void end_run(Index end) {
    if (run_.label == blank_) return;
    path_.tokens[count_++] = {run_.label, run_.start, end, run_.confidence / (end - run_.start)};
  }

  const Path path_;
  const Index blank_;
  Token run_;
  Index count_ = 0;
};

// Sets the path's classes and, unless its scores are null, all the rest. It needs room for a token to each frame.
inline Status greedy_path(const Job& job, const Item& item, const Path& path) {
  Arena arena(thread_workspace());
  Softmax softmax(job, item, arena);
  RunWriter runs(job, path);
  with_own_rows(item.logits, job.classes, [&](const auto rows) {
    for_each_strip({0, item.frames}, [&](int, Span strip) {
      best_of_strip(job, item, rows, strip, path.classes);
      if (!path.scores) return;
      if (job.use_softmax) {
        // The best class's numerator is 1. A frame of only -infinity is a tie like any other.
        const Denominators denominators = softmax.denominators(strip);
        for (int i = 0; i < strip.size(); ++i) {
          const Real sum = denominators.highest[i] == -kInfinity ? job.classes : denominators.sum[i];
          runs.add(strip.begin + i, 0 - std::log(sum), 1 / sum);
        }
      } else {
        Index readable[kLanes];
        for (int i = 0; i < strip.size(); ++i) readable[i] = max(path.classes[strip.begin + i], Index(0));
        const Vec scores = rows.pick(strip, readable);
        for (int i = 0; i < strip.size(); ++i) runs.add(strip.begin + i, scores[i], std::exp(double(scores[i])));
      }
    });
  });
  if (path.scores) runs.finish(item.frames);
  return kDone;
}

}  // namespace ctcfast::CTCFAST_BUILD
