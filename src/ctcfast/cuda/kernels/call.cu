// The one argument of every kernel, and what it says about an item. `CALL` in _call.py is its dtype.

// A (frames, classes) array. Strides are in bytes.
struct Matrix {
  char* data;
  Index frame_stride, class_stride, frames;
};

struct Matrices {
  Matrix first;
  Index item_stride;
  const Matrix* ragged;  // by item, unless null

  __device__ Matrix operator[](Index item) const {
    if (ragged) return ragged[item];
    return {first.data + item * item_stride, first.frame_stride, first.class_stride, first.frames};
  }
};

// Where each item's part of a flat array starts.
struct Starts {
  const Index* listed;  // by item, or null if all parts have the same size
  Index size;

  __device__ Index operator[](Index item) const { return listed ? listed[item] : item * size; }
};

enum Divisor : Index { kOne, kItems, kFrames, kLabels };

struct Call {
  Matrices logits, grad;
  Numbers targets, input_lengths, target_lengths, weights;
  Starts label_starts, table_starts, state_starts;

  Index items, max_frames, max_length, classes, blank;
  Index use_softmax, softmax_in_grad, writes_grad;
  Index summed, per_label, zero_infinity;
  Divisor divisor;
  Index frame_limit, loss_limit, edge_pitch;

  Real* shifts;               // (items, max_frames)
  Denominator* denominators;  // (items, max_frames)
  Scaled<double>* totals;     // by item: the sum over all paths
  Cells<Real>*alpha, *beta;   // (frames, positions) for each item; null if only the loss is wanted
  Scaled<double>* edges;      // (sweeps, edge_pitch), for targets that are wider than a block
  unsigned* finished;         // counts the items whose loss is known
  double* terms;              // by item, of the sum
  double* losses;             // by item, before weights and reduction
  Fixed* state;               // the posteriors that are saved for `write_grad`, unless null
  Real* result;

  __device__ Row row(const Matrix& matrix, Index frame) const {
    return {matrix.data + frame * matrix.frame_stride, matrix.class_stride, unsigned(classes)};
  }
};

// Lengths and labels may be unchecked. Whatever they are, nothing that an Item gives leads out of bounds.
struct Item {
  const Call& call;
  const Index index;
  const Matrix logits;
  bool lengths_valid;
  int frames;
  Index length, first_label;

  __device__ Item(const Call& call, Index index)
      : call(call), index(index), logits(call.logits[index]), first_label(call.label_starts[index]) {
    const Index given_frames = call.input_lengths.integer(index), given_length = call.target_lengths.integer(index);
    lengths_valid = 0 <= given_frames && given_frames <= min(logits.frames, call.frame_limit) && 0 <= given_length &&
                    given_length <= call.max_length;
    frames = lengths_valid ? given_frames : 0;
    length = lengths_valid ? given_length : 0;
  }

  // A label that isn't valid reads as the blank.
  __device__ unsigned label(Index position) const {
    const Index label = call.targets.integer(index, first_label + position);
    return 0 <= label && label < call.classes ? label : call.blank;
  }

  __device__ Index frame_index(Index frame) const { return index * call.max_frames + frame; }

  // Below this exponent the total is a saturated zero, or as good as one: a loss of 1.8e8.
  __device__ bool has_paths() const { return call.totals[index].exponent > kImpossible / 2; }

  // The derivative of the result by this item's loss. A whole warp has to ask together.
  template <class T>
  __device__ T factor() const {
    Index count = call.divisor == kItems ? call.items : 1;
    if (call.divisor == kFrames || call.divisor == kLabels) {
      const Numbers lengths = call.divisor == kFrames ? call.input_lengths : call.target_lengths;
      const Index limit = call.divisor == kFrames ? call.max_frames : call.max_length;
      Index sum = 0;
      for (Index item = Warp::rank(); item < call.items; item += kWarp)
        sum += max(Index(0), min(lengths.integer(item), limit));
      count = max(Warp::sum(sum), Index(1));
    }
    const T weight = call.weights.data ? T(call.weights.real(index)) : T(1);
    return weight / T(call.per_label ? count * max(length, Index(1)) : count);
  }
};
