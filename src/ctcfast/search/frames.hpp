// An item's logits as the search reads them: a frame at a time, with its few live classes sorted.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

#include "log_add.hpp"
#include "simd/kernels.hpp"

namespace ctcfast::search {

struct Choice {
  int label;
  double score, probability;
};

struct Choices {
  Choice *first, *last;

  const Choice* begin() const { return first; }
  const Choice* end() const { return last; }
  bool empty() const { return first == last; }
};

// Thrown for a frame that holds NaN or +infinity.
struct BadFrame {
  Index frame;
};

class Frame {
 public:
  Choices choices;          // best first, and without the blank
  Choice blank;             // in padding its probability is infinite, since that says nothing of the model's doubt
  bool is_sure = false;     // only one class is within reach
  bool is_padding = false;  // all classes tie, which counts as a blank

  // A class's log-probability, or without a softmax its score as given, is frame[label] + shift - log(denominator).
  // The search needs only the first term, which is 0 for the best class.
  double operator[](int label) const { return raw(label) - highest_; }
  double shift = 0, denominator = 1;

  double probability(double score) const { return (score + shift == 0 ? 1 : std::exp(score + shift)) / denominator; }

  // Another frame of a hypothesis's label, which may be none.
  Choice repeat_of(int label) const {
    if (label < 0 || is_padding) return {label, -INFINITY, 0};
    return {label, (*this)[label], probability((*this)[label])};
  }

 private:
  friend class Frames;

  template <class Stored>
  static Stored load(const void* source) {
    Stored value;
    std::memcpy(&value, source, sizeof value);
    return value;
  }

  static float from_bits(std::uint32_t bits) { return load<float>(&bits); }

  double raw(int label) const {
    const char* const source = row_ + label * class_stride_;
    if (dtype_ == kFloat32) return load<float>(source);
    if (dtype_ == kFloat64) return load<double>(source);
    const std::uint32_t bits = load<std::uint16_t>(source);
    if (dtype_ == kBfloat16) return from_bits(bits << 16);
    // In a float's place, a float16's bits are too small by the difference between the exponents' biases.
    const double size = from_bits((bits & 0x7fff) << 13 | ((bits & 0x7c00) == 0x7c00 ? 0x7f800000 : 0)) * 0x1p112;
    return bits & 0x8000 ? -size : size;
  }

  const char* row_;
  Index class_stride_;
  Dtype dtype_;
  double highest_;
};

// The part of the frames' scores that all paths share. A logarithm for each frame would be much of a quiet one's time.
class SharedScore {
 public:
  void add(const Frame& frame) {
    sum_ += frame.shift;
    denominator_ *= frame.denominator;
    if (denominator_ > 1e200) sum_ = total(), denominator_ = 1;
  }

  double total() const { return sum_ - std::log(denominator_); }

 private:
  double sum_ = 0, denominator_ = 1;
};

class Frames {
 public:
  // A frame's choices are the `most` best of the classes within `reach` of its best. With `needs_all`, the search
  // also follows the blank and repeats beyond that, so no frame is sure.
  Frames(const Kernels& kernels, const Job& job, double reach, std::size_t most, bool needs_all)
      : kernels_(kernels),
        job_(job),
        reach_(reach),
        most_(most),
        needs_all_(needs_all),
        classes_(new std::int32_t[kBlock * job.classes]),
        choices_(new Choice[job.classes]) {
    frame_.choices = {&choices_[0], &choices_[0]};
  }

  template <class Body>
  void for_each(const Item& item, Body body) {
    LiveClasses live{classes_.get(), {}};
    for (Index first = 0; first < item.frames; first += kBlock) {
      Item block = item;
      block.logits.data += first * item.logits.frame_stride;
      block.logits.frames = block.frames = std::min<Index>(kBlock, item.frames - first);
      prefetch_after(block.logits);
      pack(block.logits);
      const Status status = kernels_.live_classes(job_, block, reach_, live);
      if (status == kOutOfMemory) throw std::bad_alloc();
      if (status == kStopped) return;
      for (Index at = 0; at < block.frames; ++at) {
        describe(block.logits, live, at);
        if (std::isnan(live.frames[at].sum) && !level_if_masked()) throw BadFrame{first + at};
        body(frame_);
      }
    }
  }

 private:
  // The kernel fetches long rows ahead by itself.
  void prefetch_after(const Matrix& block) const {
    if (block.frame_stride <= 0 || block.frame_stride > 256) return;
    const std::uintptr_t next = std::uintptr_t(block.data) + kBlock * block.frame_stride;
    for (Index at = 0; at < kBlock * block.frame_stride; at += 64) __builtin_prefetch((const void*)(next + at));
  }

  // A model whose last layer is a convolution gives its classes far apart. The kernel would gather each three times.
  void pack(Matrix& block) {
    const Index size = block.dtype == kFloat64 ? 8 : block.dtype == kFloat32 ? 4 : 2;
    if (block.class_stride == size) return;
    packed_.resize(kBlock * job_.classes * size);
    const Matrix packed{packed_.data(), job_.classes * size, size, block.frames, block.dtype};
    (size == 8 ? copy<8> : size == 4 ? copy<4> : copy<2>)(block, packed, job_.classes);
    block = packed;
  }

  template <int kSize>
  static void copy(const Matrix from, const Matrix to, Index classes) {
    constexpr Index kTile = 16;  // classes, whose cache lines stay in the cache until all their frames are read
    for (Index first = 0; first < classes; first += kTile)
      for (Index frame = 0; frame < from.frames; ++frame)
        for (Index label = first; label < std::min(first + kTile, classes); ++label)
          std::memcpy(to.data + frame * to.frame_stride + label * kSize,
                      from.data + frame * from.frame_stride + label * from.class_stride, kSize);
  }

  void describe(const Matrix& logits, const LiveClasses& live, Index at) {
    const double highest = live.frames[at].highest, sum = live.frames[at].sum;
    const std::int32_t* const begin = live.classes + (at ? live.frames[at - 1].end : 0);
    const std::int32_t* const end = live.classes + live.frames[at].end;
    if (job_.use_softmax) frame_.denominator = sum;
    if (!job_.use_softmax) frame_.shift = highest;
    frame_.is_sure = end - begin == 1 && !needs_all_ && !std::isnan(sum);
    if (frame_.is_sure) return choose_only(*begin);
    frame_.row_ = logits.data + at * logits.frame_stride;
    frame_.class_stride_ = logits.class_stride;
    frame_.dtype_ = logits.dtype;
    frame_.highest_ = highest;
    choose(begin, end, std::isnan(sum));
  }

  void choose_only(int label) {
    const bool is_blank = label == job_.blank;
    const double probability = frame_.probability(0);
    choices_[0] = {label, 0, probability};
    frame_.blank = {job_.blank, only_if(is_blank, 0), probability};
    frame_.choices.last = frame_.choices.first + !is_blank;
    frame_.is_padding = false;
  }

  void choose(const std::int32_t* begin, const std::int32_t* end, bool is_bad) {
    const auto is_highest = [&](int label) { return frame_[label] == 0; };
    frame_.is_padding = end - begin == job_.classes && std::all_of(begin, end, is_highest);
    frame_.blank = {job_.blank, 0, INFINITY};
    Choice* const first = frame_.choices.last = frame_.choices.first;
    if (frame_.is_padding || is_bad) return;
    const double blank = frame_[job_.blank];
    frame_.blank = {job_.blank, blank, needs_all_ || blank >= -reach_ ? frame_.probability(blank) : 0};

    const auto is_better = [](const Choice& a, const Choice& b) {
      return a.score != b.score ? a.score > b.score : a.label < b.label;
    };
    // Thousands may be within reach. Whenever the list has twice as many as are wanted, the worse half goes.
    Choice* last = first;
    double lowest = kImpossible;
    const auto keep_best = [&] {
      std::nth_element(first, first + most_ - 1, last, is_better);
      last = first + most_;
      lowest = last[-1].score;
    };
    for (; begin != end; ++begin) {
      *last = {*begin, frame_[*begin], 0};
      last += (*begin != job_.blank) & (last->score > lowest);
      if (std::size_t(last - first) == 2 * most_) keep_best();
    }
    if (std::size_t(last - first) > most_) keep_best();
    if (last - first == 2 && is_better(first[1], first[0])) std::swap(first[0], first[1]);
    if (last - first > 2) std::sort(first, last, is_better);
    for (Choice* choice = first; choice != last; ++choice) choice->probability = frame_.probability(choice->score);
    frame_.choices.last = last;
  }

  // A frame of only -infinity is padding too, and is read as one of zeros.
  bool level_if_masked() {
    for (int label = 0; label < job_.classes; ++label)
      if (frame_.raw(label) != -INFINITY) return false;
    static constexpr float kZero = 0;
    frame_.row_ = reinterpret_cast<const char*>(&kZero);
    frame_.class_stride_ = 0;
    frame_.dtype_ = kFloat32;
    frame_.highest_ = frame_.shift = 0;
    frame_.denominator = job_.use_softmax ? job_.classes : 1;
    return frame_.is_padding = true;
  }

  const Kernels& kernels_;
  const Job& job_;
  const double reach_;
  const std::size_t most_;
  const bool needs_all_;
  const std::unique_ptr<std::int32_t[]> classes_;
  const std::unique_ptr<Choice[]> choices_;
  std::vector<char> packed_;
  Frame frame_;
};

}  // namespace ctcfast::search
