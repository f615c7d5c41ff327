// The options of the loss, checked. The CPU's `Job` and the GPU's `Call` both start with them.
// This file is also part of the CUDA source, so it includes nothing.
#ifndef CTCFAST_OPTIONS_H
#define CTCFAST_OPTIONS_H

namespace ctcfast {

// An item's loss above this is infinite, so that the usual finite masks, such as -1e9, mean "impossible".
constexpr double kLossLimit = 1e8;
constexpr int kFrameLimit = 1 << 24;

enum Divisor : int { kByOne, kByItems, kByFrames, kByLabels };

struct Options {
  int blank;
  bool use_softmax;  // the loss is that of the softmax of the logits
  bool zero_infinity;
  bool summed;       // into a scalar, as the loss of a single item always is
  bool per_label;    // each item's loss is divided by its length
  Divisor divisor;   // of the sum
};

}  // namespace ctcfast

#endif
