// What the Cython layer and the vector kernels know of each other.
#pragma once

#include <cstdint>
#include <vector>

#include "handover.hpp"

namespace ctcfast {

using Index = std::int64_t;

// Frames that a sweep takes at once: the unit of renormalisation and of checkpoints.
constexpr int kBlock = 16;

enum Dtype { kFloat16, kBfloat16, kFloat32, kFloat64 };

// A (frames, classes) array. Strides are in bytes.
struct Matrix {
  char* data;
  Index frame_stride, class_stride, frames;
  Dtype dtype;
};

// What the items of a call have in common.
struct Job {
  Index classes;
  std::int32_t blank;
  bool use_softmax;          // the loss is that of the softmax of the logits
  bool softmax_in_grad;      // the softmax is a term of the gradient
  bool bypass_cache;         // the gradient is too large to stay in cache
  double loss_limit;         // a loss above this is reported as infinite
  Index budget;              // bytes that one table of checkpoints or emissions may take
  std::int32_t stop;         // another thread sets this to abandon the call
};

// What a kernel reads of one item.
struct Item {
  Matrix logits;
  Index frames;  // those that count
  const std::int32_t* labels;
  Index length, min_frames;
};

// Receives factor * gradient, unless its data is null.
struct Gradient {
  Matrix matrix;
  double factor;
};

// The frames [start, end) that the best path spends on one label.
struct Token {
  Index label, start, end;
  double confidence;
};

// Receives an alignment.
struct Path {
  Index* classes;  // by frame
  char* scores;    // by frame: float64 for float64 logits, else float32
  Token* tokens;   // by label
};

struct Workspace {
  char* data;
  Index size;
};

// Memory that the calling thread reuses from item to item and from call to call.
Workspace thread_workspace();

enum Status { kDone, kNeedsDouble, kPosteriorsNeedDouble, kOutOfMemory, kStopped };

// One build: an instruction set and a precision. None of its kernels throws.
struct Kernels {
  Status (*loss)(const Job&, const Item&, const Gradient&, Handover&, double& loss);
  Status (*find_path)(const Job&, const Item&, const Path&, double& loss);  // null in float32
  Status (*score_path)(const Job&, const Item&, const Path&, double& loss);
  Status (*log_softmax)(const Job&, const Item&, const Matrix& out);
};

struct InstructionSet {
  const char* name;
  Kernels in_float32, in_float64;
};

// Those that this processor can run, slowest first.
std::vector<InstructionSet> supported_sets();

}  // namespace ctcfast
