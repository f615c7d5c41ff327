// Fetches later rows, and writes earlier ones, while the current one is computed. Nothing here changes a result.
#pragma once

#include "rows.hpp"

namespace ctcfast::CTCFAST_BUILD {

// Asks for a block's rows a few lines at a time, between the steps of a sweep, so that memory works while it does.
class Prefetcher {
 public:
  Prefetcher() = default;

  Prefetcher(const Matrix& matrix, Index classes, Span frames, Span tiles) : stride_(matrix.frame_stride) {
    if (frames.begin < 0 || frames.size() <= 0 || matrix.class_stride <= 0 || matrix.class_stride > 8) return;
    first_row_ = reinterpret_cast<std::uintptr_t>(matrix.data + frames.begin * stride_);
    row_bytes_ = classes * matrix.class_stride + kCacheLine - 1;
    step_bytes_ = ceil_div(row_bytes_, tiles.size() * kCacheLine) * kCacheLine;
    first_tile_ = tiles.begin;
  }

  CTCFAST_INLINE void operator()(Index tile, Index frame) const {
    const Index begin = (tile - first_tile_) * step_bytes_, end = min(begin + step_bytes_, row_bytes_);
    for (Index offset = begin; offset < end; offset += kCacheLine)
      __builtin_prefetch(reinterpret_cast<const char*>(first_row_ + frame * stride_ + offset), 0, 2);
  }

 private:
  std::uintptr_t first_row_ = 0;
  Index stride_ = 0, row_bytes_ = 0, step_bytes_ = 0, first_tile_ = 0;
};

// The frame that is worked on `distance` frames after this one. Blocks may come backwards, but their frames never do.
inline Index frame_ahead(const Item& item, Index frame, Index distance, bool backwards) {
  const Index next = frame + distance;
  return max(0, min(item.frames - 1, backwards && next / kBlock != frame / kBlock ? next - 2 * kBlock : next));
}

// A core reads several runs of memory side by side a fifth faster than it reads one.
constexpr int kStreams = 4;
constexpr Index kPage = 4096;

// Asks for a row's worth of logits while a row is worked on: the quarters of the next row if rows are long, and
// otherwise one quarter of each of four later rows.
class RowPrefetcher {
 public:
  RowPrefetcher(const Item& item, Index classes, Index frame, bool backwards)
      : step_(kLanes * item.logits.class_stride) {
    const Matrix& logits = item.logits;
    const Index quarter = classes * logits.class_stride / kStreams, place = frame % kStreams;
    const bool long_rows = quarter >= kPage;
    const Index row = frame_ahead(item, frame, long_rows ? 1 : kStreams - place, backwards);
    next_ = reinterpret_cast<std::uintptr_t>(logits.data) + row * logits.frame_stride;
    next_ += long_rows ? 0 : place * quarter;
    gap_ = long_rows ? quarter : logits.frame_stride;
  }

  // One vector of each stream.
  CTCFAST_INLINE void step() {
    for (int i = 0; i < kStreams; ++i) __builtin_prefetch(reinterpret_cast<const char*>(next_ + i * gap_), 0, 2);
    next_ += step_;
  }

 private:
  std::uintptr_t next_;
  Index gap_, step_;
};

// Adding 0 turns -0 into 0.
CTCFAST_INLINE Vec scaled(Vec x, Vec scale) { return multiply_add(x, scale, Vec{}); }

// Vectors beyond either end of a row's buffer that may be read and discarded.
constexpr Index kMargin = 16;

// Writes rows of a gradient past the cache. A row is first held in a buffer, and leaves it bit by bit.
class StreamingWriter {
 public:
  static bool suits(const Job& job, const Matrix& grad) {
    const bool holds_reals = grad.dtype == (kSingle ? kFloat32 : kFloat64) && grad.class_stride == sizeof(Real);
    const auto addresses = reinterpret_cast<std::uintptr_t>(grad.data) | grad.frame_stride;
    return job.bypass_cache && holds_reals && job.classes >= 4 * kPerLine && addresses % sizeof(Real) == 0;
  }

  StreamingWriter(const Matrix& grad, Index classes, const Real* buffer)
      : grad_(grad), classes_(classes), buffer_(buffer) {}

  // The lines that a row shares with its neighbours have to be read before they are written.
  CTCFAST_INLINE void prefetch_ends(Index frame) const {
    __builtin_prefetch(row(frame), 0, 2);
    __builtin_prefetch(row(frame) + classes_ - 1, 0, 2);
  }

  // The buffer now holds this frame's row, but for a scale.
  CTCFAST_INLINE void hold(Index frame, Vec scale) {
    row_ = row(frame), scale_ = scale;
    next_ = -reinterpret_cast<std::uintptr_t>(row_) % kCacheLine / sizeof(Real);
    end_ = classes_ - (classes_ - next_) % kPerLine;
  }

  // Writes the row's ends. `loads` is the row that will be read while the rest is written.
  CTCFAST_INLINE void start(const void* loads = nullptr) {
    if (!row_) return;
    for (Index c = 0; c < kPerLine; c += kLanes) {
      const Index before = next_ - kPerLine + c, after = end_ + c;
      if (before + kLanes > 0) store_lanes(row_ + before, value(before), max(0, -before), kLanes);
      if (after < classes_) store_lanes(row_ + after, value(after), 0, min(classes_ - after, kLanes));
    }
    // A load waits for a recent store to the same place in another page. A head start keeps those apart.
    constexpr Index kHeadStart = 16 * kCacheLine;
    const auto lead = reinterpret_cast<std::uintptr_t>(row_ + next_) - reinterpret_cast<std::uintptr_t>(loads);
    if (lead % kPage < kHeadStart) write_until(min(end_, next_ + kHeadStart / sizeof(Real)));
  }

  // After n vectors of steps, the buffer's first n vectors are free.
  template <int kCount>
  CTCFAST_INLINE void step() {
    if (next_ + kCount * kLanes > end_) return write_until(end_);
    Vec values[kCount];
    unroll<kCount>([&](int i) CTCFAST_INLINE_LAMBDA { values[i] = value(next_ + i * kLanes); });
    unroll<kCount>([&](int i) CTCFAST_INLINE_LAMBDA { stream(row_ + next_ + i * kLanes, values[i]); });
    next_ += kCount * kLanes;
  }

  // All of the row that is held, with nothing in between.
  CTCFAST_INLINE void flush() { start(), write_until(end_); }

 private:
  static constexpr Index kPerLine = kCacheLine / sizeof(Real);

  Real* row(Index frame) const { return reinterpret_cast<Real*>(grad_.data + frame * grad_.frame_stride); }
  CTCFAST_INLINE Vec value(Index c) const { return scaled(load<Real>(buffer_ + c), scale_); }
  CTCFAST_INLINE void write_until(Index end) {
    for (; next_ < end; next_ += kLanes) stream(row_ + next_, value(next_));
  }

  const Matrix& grad_;
  const Index classes_;
  const Real* const buffer_;
  Real* row_ = nullptr;
  Index next_ = 0, end_ = 0;  // the classes in whole lines that have yet to be written
  Vec scale_{};
};

}  // namespace ctcfast::CTCFAST_BUILD
