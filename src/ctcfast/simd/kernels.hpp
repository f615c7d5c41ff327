// What the Cython layer and the vector kernels know of each other.
#pragma once

#include <cstdint>
#include <vector>

#include "_arguments/graph.h"
#include "_arguments/options.h"
#include "_runtime/handover.hpp"
#include "_runtime/workspace.hpp"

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

struct Kernels;

// What the items of a call have in common.
struct Job : Options {
  Index classes;
  bool bypass_cache;         // the gradient is too large to stay in cache
  bool in_place;             // the gradient overwrites the logits
  bool prunes;               // sweeps may leave out cells that can't matter
  Index budget;              // bytes that one table of checkpoints or emissions may take
  const Kernels* own;        // those in the logits' precision
  std::int32_t stop;         // another thread sets this to abandon the call
};

// What a kernel reads of one item.
struct Item {
  Matrix logits;
  Index frames;  // those that count
  const std::int32_t* labels;
  const std::uint8_t* repeats;  // by label: whether it is the same as the one before it
  Index length, min_frames;
  const Graph* graph;          // null, or the target in place of the labels
  const double* denominators;  // null, or the softmax's as a table of two columns, so that whole rows needn't be read
};

// Receives factor * gradient, unless its data is null.
struct Gradient {
  Matrix matrix;
  double factor;
  bool has_softmax;  // as a term, beside -posterior
  bool is_table;     // in its place, the data receives the posteriors of the target's columns, with the matrix's dtype
};

// A table is (blocks, columns, kBlock), so that any build can read what another wrote. This is its count of numbers.
inline Index table_size(Index frames, Index columns) { return (frames + kBlock - 1) / kBlock * columns * kBlock; }

// One of several targets for the same logits, once its loss and its table of posteriors are known.
struct Candidate {
  const Item* item;
  const char* posteriors;
  double loss, factor;
};

// Receives the gradient of a weighted sum of their losses.
struct Mixture {
  Gradient grad;
  const Candidate* candidates;
  Index count;
};

// One block of a gradient: for each class weight * exp(score - highest), plus the terms of its columns.
struct MixedBlock {
  Index block, columns;
  const std::int32_t* class_of;  // by column
  const double* terms;           // a table
  const double* exponentials;    // a table of the highest and the weight; without one, the logits aren't read
  bool skips_blank;              // which then has only its terms
};

// An item with so few labels that a vector of them would be mostly empty, and so few frames that its whole lattice
// stays in cache. Such items are swept side by side, one in each lane.
constexpr Index kMostShortLabels = 15, kMostShortFrames = 128;

inline bool is_short(const Item& item) {
  const bool has_paths = item.frames > 0 && item.frames >= item.min_frames;
  return has_paths && !item.graph && item.length <= kMostShortLabels && item.frames <= kMostShortFrames;
}

// The frames [start, end) that the best path spends on one label.
struct Token {
  Index label, start, end;
  double confidence;
};

// Receives an alignment.
struct Path {
  Index* classes;      // by frame
  char* scores;        // by frame: float64 for float64 logits, else float32
  Token* tokens;       // by label
  Index* token_count;  // only of a greedy path, whose labels aren't known before
};

// What the path through a text does before a label, where that of plain labels would rest on the blank.
enum Pause : std::uint8_t { kInWord, kBetweenWords, kWildcard, kFiller, kPauses };

// An item's labels as a text that speech may stray from. Fillers stand at both ends and part it into segments.
struct Script {
  const Pause* pauses;   // by position: before each label, and after the last
  const double* scores;  // (kPauses, frames), on the scale of the logits
  double skip_cost;      // for each label of a segment that the path leaves out; infinite if it may not
  std::int32_t* states;  // receives each frame's: 2i for pause i, and 2i + 1 for label i
};

// Receives, for each of up to kBlock frames, the classes that score near its highest.
struct LiveClasses {
  std::int32_t* classes;  // frame after frame, with room for all of them
  struct {
    double highest, sum;  // the softmax's shift and denominator; NaN in the second marks a bad frame
    Index end;            // of its classes
  } frames[kBlock];
};

// An item's probabilities as (classes, frames), in the form that prefixes/table.hpp gives them.
struct ClassTable {
  double* entries;
  Index frames;  // with the padding

  // Columns lie an odd number of blocks apart, since a power of two would put them all in a few sets of the cache.
  Index pitch() const { return frames | kBlock; }
  double* column(Index c) const { return entries + c * pitch(); }
};

// A table has whole blocks, with at least one frame of padding. The sizes are counts of doubles.
inline Index padded_frames(Index frames) { return (frames / kBlock + 1) * kBlock; }
inline Index entries_size(const ClassTable& table, Index classes) { return classes * table.pitch(); }
inline Index state_size(const ClassTable& table) { return 4 * table.frames; }
inline Index prefix_size(const ClassTable& table) { return state_size(table) + 2; }

// Receives the frames [begin, end) of a table, which are whole blocks.
struct TablePart {
  ClassTable table;
  Index begin, end;
};

struct Prefix {
  const std::int32_t* labels;
  Index length;
  double* state;            // of `prefix_size`, which ends with the probability that a text starts with it
  double* parent;           // null, or the state without its last label
  const Index* candidates;  // null, or the class of each column of its scores
  char* scores;
};

// Some prefixes of one item, which receive their states, or else the columns [begin, end) of their scores.
struct Prefixes {
  ClassTable table;
  const Prefix* all;
  Index count, begin, end;
  Dtype dtype;  // of the scores
};

// Receives the rows [begin, end) of the log-probabilities of a target's edits. A row has an entry for each class.
struct Edits {
  ClassTable table;
  double offset;  // what `tabulate` gave for all the frames
  Index begin, end;
  double *substitutions, *insertions;
};

enum Status { kDone, kNeedsDouble, kPosteriorsInDoubt, kOutOfMemory, kStopped };

// One of a group of short items, and what came of it.
struct Member {
  const Item* item;
  const Gradient* grad;
  double loss;
  Status status;
};

// One build: an instruction set and a precision. None of its kernels throws.
struct Kernels {
  Status (*loss)(const Job&, const Item&, const Gradient&, Handover&, double& loss);
  Status (*short_losses)(const Job&, Member*, Index count);
  Status (*find_denominators)(const Job&, const Item&, double* table, Workspace);
  Status (*write_mixed_block)(const Job&, const Item&, const Matrix& grad, const MixedBlock&, Workspace);
  Status (*mix_candidates)(const Job&, const Item&, const Mixture&);
  Status (*score_path)(const Job&, const Item&, const Path&, double& loss);
  Status (*log_softmax)(const Job&, const Item&, const Matrix& out);
  Status (*greedy_path)(const Job&, const Item&, const Path&);
  Status (*live_classes)(const Job&, const Item&, double margin, LiveClasses&);

  // These are null in float32.
  Status (*find_path)(const Job&, const Item&, const Path&, double& loss);
  Status (*monotonic_path)(const Job&, const Item&, const Path&, double& loss);
  Status (*text_path)(const Job&, const Item&, const Script&);
  Status (*graph_loss)(const Job&, const Item&, const Gradient&, double& loss);
  Status (*find_graph_path)(const Job&, const Item&, const Path&, double& loss);
  Status (*tabulate)(const Job&, const Item&, const TablePart&, double& offset);
  Status (*extend_prefixes)(const Job&, const Prefixes&);
  Status (*score_prefixes)(const Job&, const Prefixes&);
  Status (*score_edits)(const Job&, const Item&, const Edits&);
};

struct InstructionSet {
  const char* name;
  Kernels in_float32, in_float64;
  const Kernels* in_unbiased_float32;  // only `loss`; null without fused multiply-adds
};

// Those that this processor can run, slowest first.
std::vector<InstructionSet> supported_sets();

}  // namespace ctcfast
