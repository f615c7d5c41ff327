// What the Cython layer and the vector kernels know of each other.
#pragma once

#include <cstdint>

#include "handover.hpp"

namespace ctcfast {

using Index = std::int64_t;

// Frames that a sweep takes at once: the unit of renormalisation, checkpoints and saved posteriors.
constexpr int kBlock = 16;

enum Dtype { kFloat16, kBfloat16, kFloat32, kFloat64 };

// A (frames, classes) array. Strides are in bytes.
struct Matrix {
  char* data;
  Index frame_stride, class_stride;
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
  const std::int32_t* stop;  // another thread sets this to abandon the call
};

// The frames [start, end) that the best path spends on one label.
struct Token {
  Index label, start, end;
  double confidence;
};

struct Item {
  Matrix logits;
  Index frames, padded_frames;
  const std::int32_t* labels;
  Index length, min_frames;
  Handover handover;
  double loss;

  Matrix grad;  // receives factor * gradient, unless its data is null
  double factor;
  char* state;  // receives the posteriors, unless null: float64 for float64 logits, else float32

  // These receive an alignment.
  Index* path;
  char* frame_scores;  // of the same type as `state`
  Token* tokens;
};

struct Workspace {
  char* data;
  Index size;
};

// Memory that the calling thread reuses from item to item and from call to call.
Workspace thread_workspace();

enum Status { kDone, kNeedsDouble, kPosteriorsNeedDouble, kOutOfMemory, kStopped };

enum Task { kForward, kWriteGrad, kLogSoftmax, kFindBestPath, kScorePath };

using Kernel = Status (*)(Task, const Job&, Item&) noexcept;

struct InstructionSet {
  const char* name;
  bool supported;
  Kernel in_float32, in_float64;
};

// The builds in this binary, slowest first; null past the last.
const InstructionSet* instruction_set(int index);

int openmp_version();  // 0 without OpenMP
int openmp_threads();
int openmp_processors();

}  // namespace ctcfast
