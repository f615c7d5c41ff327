// An item's logits as the search reads them: a frame at a time, with its few live classes sorted.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <memory>

#include "simd/kernels.hpp"

namespace ctcfast::search {

struct Choice {
  int label;
  double score;
};

// Thrown for a frame that holds NaN or +infinity.
struct BadFrame {
  Index frame;
};

class Frame {
 public:
  std::vector<Choice> choices;  // best first, and without the blank
  bool is_padding = false;      // all classes tie, which counts as a blank

  // A class's log-probability, or without a softmax its score as given, is frame[label] + shift - log(denominator).
  // The search needs only the first term, which is 0 for the best class.
  double operator[](int label) const { return raw(label) - highest_; }
  double shift = 0, denominator = 1;

  double probability(double score) const { return (score + shift == 0 ? 1 : std::exp(score + shift)) / denominator; }

  // Padding says nothing of how sure the model is.
  double confidence_of_blank(double score) const { return is_padding ? INFINITY : probability(score); }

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
  // A frame's choices are the `most` best of the classes within `margin` of its best.
  Frames(const Kernels& kernels, const Job& job, double margin, std::size_t most)
      : kernels_(kernels), job_(job), margin_(margin), most_(most), classes_(new std::int32_t[kBlock * job.classes]) {}

  template <class Body>
  void for_each(const Item& item, Body body) {
    LiveClasses live{classes_.get(), {}};
    for (Index first = 0; first < item.frames; first += kBlock) {
      Item block = item;
      block.logits.data += first * item.logits.frame_stride;
      block.logits.frames = block.frames = std::min<Index>(kBlock, item.frames - first);
      const Status status = kernels_.live_classes(job_, block, margin_, live);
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
  void describe(const Matrix& logits, const LiveClasses& live, Index at) {
    const double highest = live.frames[at].highest, sum = live.frames[at].sum;
    const Index begin = at ? live.frames[at - 1].end : 0, end = live.frames[at].end;
    frame_.row_ = logits.data + at * logits.frame_stride;
    frame_.class_stride_ = logits.class_stride;
    frame_.dtype_ = logits.dtype;
    frame_.highest_ = highest;
    if (job_.use_softmax) frame_.denominator = sum;
    if (!job_.use_softmax) frame_.shift = highest;

    const auto is_highest = [&](int label) { return frame_.raw(label) == highest; };
    frame_.is_padding =
        end - begin == job_.classes && std::all_of(live.classes + begin, live.classes + end, is_highest);
    std::vector<Choice>& choices = frame_.choices;
    choices.clear();
    if (frame_.is_padding || std::isnan(sum)) return;
    for (Index i = begin; i < end; ++i)
      if (live.classes[i] != job_.blank) choices.push_back({live.classes[i], frame_[live.classes[i]]});
    const auto is_better = [](const Choice& a, const Choice& b) {
      return a.score != b.score ? a.score > b.score : a.label < b.label;
    };
    if (choices.size() > most_) {
      std::nth_element(choices.begin(), choices.begin() + most_, choices.end(), is_better);
      choices.resize(most_);
    }
    if (choices.size() > 1) std::sort(choices.begin(), choices.end(), is_better);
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
  const double margin_;
  const std::size_t most_;
  const std::unique_ptr<std::int32_t[]> classes_;
  Frame frame_;
};

}  // namespace ctcfast::search
