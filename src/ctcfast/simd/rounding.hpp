// Recognises log-probabilities that were rounded to half precision. `Options` says what follows from that.
#pragma once

#include <cmath>

#include "softmax.hpp"

namespace ctcfast::CTCFAST_BUILD {

inline bool holds_only_halves(const Job& job, const Item& item, Span frames) {
  if (job.after_half_softmax || item.logits.dtype == kFloat16 || item.logits.dtype == kBfloat16) return true;
  const Bits extra_digits = ((Bits{} + 1) << (std::numeric_limits<Real>::digits - kHalfDigits)) - 1;
  bool found_other = false;
  with_rows(item.logits, job.classes, [&](const auto rows) {
    for (Index frame = frames.begin; frame < frames.end && !found_other; ++frame) {
      Mask others{};
      rows.for_each_vector([&](Index c) CTCFAST_INLINE_LAMBDA {
        const Vec scores = rows.read(frame, c);
        others |= ((Bits(scores) & extra_digits) != 0) & (scores > kHighestMask);
      });
      found_other = any(others);
    }
  });
  return !found_other;
}

inline bool is_normalised(const Denominators& denominators, Span strip) {
  for (int i = 0; i < strip.size(); ++i)
    if (!(std::abs(denominators.highest[i] + std::log(denominators.sum[i])) <= kMostLogSum)) return false;
  return true;
}

inline bool is_rounded(const Job& job, const Item& item, Workspace workspace) {
  // Ordinary float32 scores are told by their first frame, which spares them the softmax's set-up.
  if (item.frames > 0 && !holds_only_halves(job, item, {0, 1})) return false;
  Arena arena(workspace);
  Softmax softmax(job, item, arena);
  for (Index first = 0; first < item.frames; first += kLanes) {
    throw_if_stopped(job);
    const Span strip{first, min(first + kLanes, item.frames)};
    if (!holds_only_halves(job, item, strip) || !is_normalised(softmax.denominators(strip), strip)) return false;
  }
  return true;
}

// The gradient as it was asked for, but with the softmax's term if the item's scores were rounded.
inline Gradient gradient_for(const Job& job, const Item& item, Gradient grad, Workspace workspace) {
  if (job.detects_rounding && grad.matrix.data) grad.has_softmax = is_rounded(job, item, workspace);
  return grad;
}

}  // namespace ctcfast::CTCFAST_BUILD
