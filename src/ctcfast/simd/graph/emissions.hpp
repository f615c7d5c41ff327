// The probabilities of a graph's columns, a block of frames at a time, with frames along the lanes.
#pragma once

#include "../delay.hpp"
#include "../softmax.hpp"
#include "target.hpp"

namespace ctcfast::CTCFAST_BUILD {

// A shift for scores that may all be masked.
inline Vec finite(Vec highest) { return select(highest == -kInfinity, Vec{}, highest); }

// What else is known of a strip's frames. The wildcard is the mean of the *others*: all the classes but the blank.
// A graph without it needs only the softmax's denominators, and then the blank counts among the others.
struct FrameSums {
  Vec shift, blank;
  Vec highest_other, sum_of_others;  // of exp(score - highest_other); they are -infinity and 0 if all are masked

  Denominators of_all() const {
    const Vec highest = max(blank, highest_other);
    return {highest, exp(blank - highest) + sum_of_others * exp(highest_other - highest)};
  }
};

template <class Number>
class GraphEmissions {
 public:
  // Blocks are remembered if the budget allows.
  GraphEmissions(const Job& job, const Item& item, const GraphTarget& target, Arena& arena)
      : job_(job), item_(item), target_(target), has_wildcard_(target.graph.has_wildcard),
        by_columns_(job.classes <= kMostColumns),
        kept_(target.blocks * kStrips * target.columns * Index(sizeof(Number)) <= job.budget) {
    const Index strips = (kept_ ? target.blocks : 1) * kStrips;
    table_ = arena.take<Number>(strips * target.columns);
    sums_ = arena.take<FrameSums>(strips);
    scores_ = arena.take<Vec>(target.columns);
    buffer_ = arena.take<Vec>(by_columns_ ? job.classes + kLanes : ceil_div(job.classes, kLanes));
    picks_ = arena.take<Pick>(target.columns);
    for (int k = 0; k < target.columns; ++k) picks_[k] = {target.class_of[k], k};
  }

  // Makes `block` the current block. Blocks are first read in order.
  void read(Index block) {
    move_to(block);
    if (kept_ && block < blocks_seen_) return;
    blocks_seen_ = block + 1;
    for_each_strip(frames_, [&](int index, Span strip) { read_strip(first_strip_ + index, strip); });
  }

  Span frames() const { return frames_; }
  const Number* columns(int strip) const { return table_ + (first_strip_ + strip) * target_.columns; }
  const FrameSums& sums(int strip) const { return sums_[first_strip_ + strip]; }
  const Delay<Number>& delay() const { return delay_; }
  bool saw_nan_or_infinity() const { return any(invalid_); }

 private:
  void move_to(Index block) {
    frames_ = block_frames(block, item_.frames);
    first_strip_ = kept_ ? block * kStrips : 0;
    if (job_.delay_penalty) delay_.move_to(job_, item_.frames, frames_);
  }

  void read_strip(Index slot, Span strip) {
    FrameSums& sums = sums_[slot] = FrameSums();
    by_columns_ ? read_short_rows(strip, sums) : read_long_rows(strip, sums);
    Vec* const scores = scores_;
    if (has_wildcard_) {
      sums.blank = scores[kBlankColumn];
      scores[kWildcardColumn] = sums.highest_other;
      invalid_ |= sums.sum_of_others != sums.sum_of_others;
    } else if (item_.denominators) {
      const Denominators all = Denominators::saved(item_.denominators, strip);
      sums = {Vec{}, broadcast(-kInfinity), all.highest, all.sum};
    }

    Mask nan{};
    const Vec highest = highest_of(target_.columns, [&](Index k) CTCFAST_INLINE_LAMBDA {
      nan |= scores[k] != scores[k];
      return scores[k];
    });
    invalid_ |= nan | (highest == kInfinity);
    const Vec shift = sums.shift = finite(highest);
    Number* const columns = table_ + slot * target_.columns;
    Number::from_logs(columns, target_.columns,
                      [&](Index k) CTCFAST_INLINE_LAMBDA { return ShiftedLog{scores[k], shift, Vec{}}; });
    if (has_wildcard_)
      columns[kWildcardColumn] = columns[kWildcardColumn] * Number::of(sums.sum_of_others / Real(job_.classes - 1));
  }

  void read_short_rows(Span strip, FrameSums& sums) {
    with_rows(item_.logits, job_.classes, [&](auto rows) { rows.read_columns(strip, buffer_); });
    for (Index k = 0; k < target_.columns; ++k) scores_[k] = buffer_[target_.class_of[k]];
    if (!has_wildcard_) return;
    buffer_[job_.blank] = broadcast(-kInfinity);
    sums.highest_other = highest_in_buffer(job_.classes);
    sums.sum_of_others = add_buffer(job_.classes, sums.highest_other, [](Index) {}).by_lane();
  }

  void read_long_rows(Span strip, FrameSums& sums) {
    const Index count = ceil_div(job_.classes, kLanes), stride = kLanes * item_.logits.class_stride;
    for (int lane = 0; has_wildcard_ && lane < strip.size(); ++lane) {
      copy_others(strip.begin + lane, count);
      const Real highest = sums.highest_other[lane] = lane_max(highest_in_buffer(count));
      const Index ahead = frame_ahead(item_, strip.begin + lane, 1, false);
      const char* const next = item_.logits.data + ahead * item_.logits.frame_stride;
      const auto prefetch = [=](Index i) CTCFAST_INLINE_LAMBDA { __builtin_prefetch(next + i * stride, 0, 2); };
      sums.sum_of_others[lane] = add_buffer(count, broadcast(highest), prefetch).all_lanes();
    }
    with_rows(item_.logits, job_.classes,
              [&](auto rows) { rows.gather_columns(strip, picks_, target_.columns, scores_); });
  }

  void copy_others(Index frame, Index count) {
    Real* const row = reinterpret_cast<Real*>(buffer_);
    buffer_[count - 1] = broadcast(-kInfinity);
    with_rows(item_.logits, job_.classes, [&](const auto rows) {
      rows.for_each_vector([=](Index c) CTCFAST_INLINE_LAMBDA { store<Real>(row + c, rows.read(frame, c)); });
    });
    row[job_.blank] = -kInfinity;
  }

  Vec highest_in_buffer(Index count) const {
    return highest_of(count, [scores = buffer_](Index i) CTCFAST_INLINE_LAMBDA { return scores[i]; });
  }

  template <class Prefetch>
  CompensatedSum add_buffer(Index count, Vec highest, Prefetch prefetch) const {
    const Vec *const scores = buffer_, shift = finite(highest);
    CompensatedSum sum;
    sum.add_all(count, [=](Index i) CTCFAST_INLINE_LAMBDA { return prefetch(i), exp(scores[i] - shift); });
    return sum;
  }

  const Job& job_;
  const Item& item_;
  const GraphTarget& target_;
  const bool has_wildcard_, by_columns_, kept_;
  Number* table_;    // (strips, columns)
  FrameSums* sums_;  // by strip
  Vec* scores_;      // by column
  Vec* buffer_;      // by class over a strip, or one row
  Pick* picks_;
  Delay<Number> delay_;
  Span frames_{};
  Index first_strip_ = 0, blocks_seen_ = 0;
  Mask invalid_{};
};

}  // namespace ctcfast::CTCFAST_BUILD
