// The probabilities that the lattice multiplies by, a block of frames at a time.
#pragma once

#include <algorithm>

#include "delay.hpp"
#include "emission_block.hpp"
#include "prefetch.hpp"
#include "target.hpp"

namespace ctcfast::CTCFAST_BUILD {

enum Reading {
  kAllClasses,     // every class gets an emission, which is the softmax's numerator as well
  kTargetClasses,  // only the target's classes are read
  kTargetColumns,  // the same, and they are never held as rows
};

// A frame's emissions are relative to a `shift`: the highest score among the classes that are read. What is common
// to a frame's cells, the shift and the softmax's denominator, stays out of the lattice.
template <class Number>
class Emissions {
 public:
  // With `keep`, blocks are remembered if they take little memory.
  Emissions(const Job& job, const Item& item, const Target& target, Span blocks, Reading reading, bool keep,
            Arena& arena)
      : job_(job), item_(item), target_(target), blocks_(blocks), layout_(layout_for(job, target, reading, arena)),
        // Transposing whole rows costs about a quarter as much for each class as picking classes out of them.
        reads_whole_rows_(job.classes <= 4 * layout_.count + kLanes),
        kept_(keep && is_worth_keeping()) {
    const Index strips = blocks_held() * kStrips;
    table_ = arena.take<Number>(strips * layout_.count);
    shifts_ = arena.take<Vec>(strips);
    scores_ = arena.take<Vec>(reads_whole_rows_ ? max(job.classes, 2 * kLanes) : layout_.count);
    if (!reads_whole_rows_) picks_ = picks_of(target, arena);
    for (Index k = 0; layout_.as_rows() && k < (layout_.all_classes ? job.classes : target.columns); ++k) {
      const Index lane = layout_.lane_in_row(layout_.all_classes ? k : target.class_of[k]);
      read_lanes_[lane / kLanes][lane % kLanes] = -1;
    }
  }

  // Makes `block` the current block. Blocks are first read in order, from either end.
  void read(Index block) {
    move_to(block);
    if (kept_ && seen_.contains(block)) return;
    seen_ = seen_.size() ? Span{min(seen_.begin, block), max(seen_.end, block + 1)} : Span{block, block + 1};
    for_each_strip(frames_, [&](int index, Span strip) {
      layout_.as_rows() ? read_rows(index, strip) : read_columns(index, strip);
    });
  }

  EmissionBlock<Number> block() const { return {layout_, strip(0), frames_}; }
  Span frames() const { return frames_; }
  Index blocks_held() const { return kept_ ? blocks_.size() : 1; }
  Index place() const { return first_strip_ / kStrips; }  // of the current block among those
  Vec shift(int strip) const { return shifts_[first_strip_ + strip]; }
  Vec dither(Span strip) const { return kSingle && item_.frames > kMostShortFrames ? dither_from(strip.begin) : Vec{}; }
  bool saw_nan_or_infinity() const { return any(invalid_); }
  const Delay<Number>* delay() const { return job_.delay_penalty ? &delay_ : nullptr; }

  // For the logits of the block `step` away from this one, if most of their cache lines will be read. Of long rows it
  // takes only as much as a sweep has time for: a gather, with a stream for each frame, fetches the rest faster.
  Prefetcher prefetcher(int step, Span tiles) const {
    if (job_.classes > 32 * layout_.count) return {};
    const Index classes = reads_whole_rows_ ? job_.classes : min(job_.classes, 3 * layout_.count);
    return {item_.logits, classes, block_frames(frames_.begin / kBlock + step, item_.frames), tiles};
  }

  // The emissions of one of the target's columns over a strip. Only with kTargetColumns.
  const Number& column(int index, Index k) const { return strip(index)[k]; }

 private:
  static EmissionLayout layout_for(const Job& job, const Target& target, Reading reading, Arena& arena) {
    const bool all = reading == kAllClasses;
    const bool as_rows = kFastPermute && reading != kTargetColumns && job.classes <= 2 * kLanes;
    if (!as_rows && !all) return {job.classes, 0, false, false, target.columns, target.column_of};
    if (!as_rows) return {job.classes, job.blank, true, false, job.classes, target.label_of};
    std::int32_t* const slots = arena.take<std::int32_t>(target.tiles * kLanes);
    EmissionLayout layout{job.classes, 0, all, true, 2 * kLanes, slots};
    layout.blank_slot = layout.lane_in_row(job.blank);
    for (Index i = 0; i < target.tiles * kLanes; ++i) slots[i] = layout.lane_in_row(target.label_of[i]);
    return layout;
  }

  // Short rows are read again sooner than the system clears new memory.
  bool is_worth_keeping() const {
    const Index bytes = blocks_.size() * kStrips * layout_.count * Index(sizeof(Number));
    return bytes <= (reads_whole_rows_ ? job_.budget / 8 : job_.budget);
  }

  // Memory is faster to read in rising order, which repays the sort unless the item is short.
  static const Pick* picks_of(const Target& target, Arena& arena) {
    Pick* const picks = arena.take<Pick>(target.columns);
    for (int k = 0; k < target.columns; ++k) picks[k] = {target.class_of[k], k};
    if (target.frames > kMostShortFrames)
      std::sort(picks, picks + target.columns, [](Pick a, Pick b) { return a.from_class < b.from_class; });
    return picks;
  }

  Number* strip(int index) const { return table_ + (first_strip_ + index) * layout_.count; }

  void move_to(Index block) {
    frames_ = block_frames(block, item_.frames);
    first_strip_ = kept_ ? (block - blocks_.begin) * kStrips : 0;
    if (job_.delay_penalty) delay_.move_to(job_, item_.frames, frames_, std::log(double(kEntryWeight)));
  }

  void read_columns(int index, Span frames) {
    Vec* const scores = scores_;
    const std::int32_t* const class_of = target_.class_of;
    const Index count = layout_.count;
    with_rows(item_.logits, job_.classes, [&](auto rows) {
      reads_whole_rows_ ? rows.read_columns(frames, scores) : rows.gather_columns(frames, picks_, count, scores);
    });
    const auto score = [=, by_class = reads_whole_rows_ && !layout_.all_classes](Index k) {
      return scores[by_class ? class_of[k] : k];
    };
    Mask nan{};
    const Vec highest = highest_of(count, [&](Index k) CTCFAST_INLINE_LAMBDA {
      nan |= score(k) != score(k);
      return score(k);
    });
    const Vec shift = set_shift(index, highest, nan), dither = this->dither(frames);
    Number::from_logs(strip(index), count,
                      [&](Index k) CTCFAST_INLINE_LAMBDA { return ShiftedLog{score(k), shift, dither}; });
  }

  void read_rows(int index, Span frames) {
    Vec* const scores = scores_;
    const Mask low = read_lanes_[0], high = read_lanes_[1];
    const Vec nothing = broadcast(-kInfinity);
    Mask nan{};
    with_rows(item_.logits, job_.classes, [&](auto rows) {
      for (int i = 0; i < kLanes; ++i) {
        const Index frame = min(frames.begin + i, frames.end - 1), second = rows.last_vector();
        const Vec a = scores[2 * i] = select(low, rows.read(frame, 0), nothing);
        const Vec b = scores[2 * i + 1] = second ? select(high, rows.read(frame, second), nothing) : nothing;
        nan |= (a != a) | (b != b);
      }
    });
    const Vec highest = fold_rows([&](int i) CTCFAST_INLINE_LAMBDA { return max(scores[2 * i], scores[2 * i + 1]); },
                                  [](Vec a, Vec b) { return max(a, b); });
    set_shift(index, highest, nan);
    const Real* shift = reinterpret_cast<const Real*>(shifts_ + first_strip_ + index);
    Real dither[kLanes];
    store<Real>(dither, this->dither(frames));
    Number* const rows = strip(index);
    const Index count = 2 * frames.size();
    Number::from_logs(rows, count, [&](Index i) CTCFAST_INLINE_LAMBDA {
      return ShiftedLog{scores[i], broadcast(shift[i / 2]), broadcast(dither[i / 2])};
    });
    for (Index i = count; i < 2 * kLanes; ++i) rows[i] = Number::one();
  }

  Vec set_shift(int index, Vec highest, Mask nan) {
    const Mask all_masked = highest == -kInfinity;
    const Mask has_no_softmax = layout_.all_classes ? all_masked : Mask{};
    invalid_ |= nan | (highest == kInfinity) | has_no_softmax;
    return shifts_[first_strip_ + index] = select(all_masked, Vec{}, highest);
  }

  const Job& job_;
  const Item& item_;
  const Target& target_;
  const Span blocks_;
  const EmissionLayout layout_;
  const bool reads_whole_rows_, kept_;
  Number* table_;  // (strips, count)
  Vec *shifts_, *scores_;
  const Pick* picks_ = nullptr;
  Mask read_lanes_[2] = {};
  Delay<Number> delay_;
  Span seen_{}, frames_{};  // the blocks that have been read, and the frames of the current one
  Index first_strip_ = 0;
  Mask invalid_{};
};

}  // namespace ctcfast::CTCFAST_BUILD
