// The CTC recursion. A block sweeps one item in one direction, with one position in each thread's registers.
// Beta is alpha of the reversed target over the reversed frames.

enum Direction { kAlpha, kBeta };

// The frames from one barrier, and one renormalisation, to the next. Two steps' emissions have to fit the registers.
template <class T>
constexpr int kStep = kMostStep * 8 / sizeof(Scaled<T>);

// The slot of the label at a position of a sweep, or the blank's beyond either end.
template <Direction kDirection>
__device__ int slot_at(const Item& item, int position) {
  if (position < 0 || position >= item.length) return item.blank_slot();
  return item.slot_of(kDirection == kAlpha ? position : item.length - 1 - position);
}

// at + rows * pitch, in a form that takes one instruction.
template <class T>
__device__ T* rows_on(T* at, int rows, int pitch) {
  return (T*)((char*)at + Index(pitch) * (rows * int(sizeof(T))));
}

// A thread's emissions in one step. Lane f holds the blank's of the step's frame f.
template <class T>
struct Emissions {
  Scaled<T> label[kStep<T>], blank;
};

// Gives one slot's emissions, step after step.
template <Direction kDirection, class T>
class EmissionReader {
 public:
  __device__ EmissionReader(const Item& item, int slot)
      : pitch_((kDirection == kAlpha ? 1 : -1) * item.slots()), left_(item.frames),
        label_(item.emissions<T>(kDirection == kAlpha ? 0 : item.frames - 1) + slot),
        to_blank_(item.blank_slot() - slot + Warp::rank() % kStep<T> * pitch_) {}

  // Past the last frame only the blank is possible, and it is certain. So the last blank ends up with the total.
  __device__ Emissions<T> read() {
    Emissions<T> p;
    if (left_ >= kStep<T>) {
      p.blank = label_[to_blank_];
#pragma unroll
      for (int f = 0; f < kStep<T>; ++f) p.label[f] = *rows_on(label_, f, pitch_);
    } else {
      p.blank = Warp::rank() % kStep<T> < left_ ? label_[to_blank_] : Scaled<T>::one();
#pragma unroll
      for (int f = 0; f < kStep<T>; ++f) p.label[f] = f < left_ ? *rows_on(label_, f, pitch_) : Scaled<T>::zero();
    }
    label_ = rows_on(label_, kStep<T>, pitch_), left_ -= kStep<T>;
    return p;
  }

 private:
  const int pitch_;
  int left_;
  const Scaled<T>* label_;
  const int to_blank_;
};

// What a warp reads from shared memory in one step, by frame.
template <class T>
struct Inbox {
  Scaled<T> below[kStep<T>];  // the label under its first position
  Scaled<T> p_blank[kStep<T>];
};

// Takes a warp's cells through the frames of one step, and leaves its last label in the inbox of the warp above.
// visit(f, arriving, cells) sees the cells before and after frame f's emission.
template <class T, class Visit>
__device__ void advance(Cells<T>& cells, bool repeat, const Emissions<T>& p, Inbox<T>* inbox, Visit visit) {
  const int lane = Warp::rank();
#pragma unroll
  for (int f = 0; f < kStep<T>; ++f) {
    const Scaled<T> below = inbox->below[f], p_blank = inbox->p_blank[f];
    const Scaled<T> previous = select(lane == 0, below, shuffled(cells.label, lane - 1));
    if (lane == kWarp - 1) inbox[1].below[f] = cells.label;

    const Scaled<T> entering = cells.blank + previous;
    const Cells<T> arriving = {entering, cells.label + select(repeat, cells.blank, entering)};
    cells = {arriving.blank * p_blank, arriving.label * p.label[f]};
    visit(f, arriving, cells);
  }
  cells = {normalised(cells.blank), normalised(cells.label)};
}

// Sweeps the positions from `first` on that the block has threads for. Each warp runs one step behind the warp below
// it. From one such pass to the next, `column` carries the last label's cell in each frame.
template <Direction kDirection, class T>
__device__ void sweep_positions(const Item& item, int first, Cells<Real>* table, Scaled<T>* column) {
  __shared__ Inbox<T> inboxes[2][kMostScanThreads / kWarp + 1];
  // The shuffle shows the compiler that a warp's threads branch together.
  const int warp = shuffled(Warp::index_in_block(), 0), lane = Warp::rank();
  const int positions = item.length + 1, position = first + threadIdx.x;
  const int warps = ceil_div(min(positions - first, int(blockDim.x)), kWarp);
  const bool feeds_next_pass = warp == warps - 1 && first + blockDim.x < positions;
  const int steps = item.frames / kStep<T> + 1;
  const int stored_frames = table && position < positions ? item.frames : 0;

  const int slot = slot_at<kDirection>(item, position);
  const bool repeat = item.repeats(kDirection == kAlpha ? position : item.length - position);
  EmissionReader<kDirection, T> reader(item, slot);
  Emissions<T> next = reader.read();
  Cells<Real>* stored = table + position;
  Cells<T> cells = {position == 0 ? Scaled<T>::one() : Scaled<T>::zero(), Scaled<T>::zero()};

  for (int step = -warp; step < steps + warps - 1 - warp; ++step) {
    const bool is_active = warp < warps && 0 <= step && step < steps;
    const int time = step * kStep<T>;
    Inbox<T>* const inbox = &inboxes[step & 1][warp];
    if (is_active) {
      const Emissions<T> emissions = next;
      if (lane < kStep<T>) inbox->p_blank[lane] = emissions.blank;
      if (lane < kStep<T> && warp == 0) inbox->below[lane] = first ? column[time + lane] : Scaled<T>::zero();
      __syncwarp();
      // Only now: waiting for one load waits for all that are in flight, and these have the whole recursion to arrive.
      next = reader.read();

      advance(cells, repeat, emissions, inbox, [&](int f, const Cells<T>& arriving, const Cells<T>& emitted) {
        // Only alpha holds the frame's emission, so that alpha * beta counts it once.
        const Cells<T>& kept = kDirection == kAlpha ? emitted : arriving;
        if (f < stored_frames - time)
          *rows_on(stored, f, positions) = {kept.blank.template as<Real>(), kept.label.template as<Real>()};
      });
      stored = rows_on(stored, kStep<T>, positions);
    }
    __syncthreads();
    if (feeds_next_pass && is_active && lane < kStep<T>) column[time + lane] = inbox[1].below[lane];
  }
  __syncthreads();  // before the next pass reads the column
  if (kDirection == kAlpha && position == item.length)
    item.call.totals[item.index] = cells.blank.template as<double>();
}

template <Direction kDirection, class T>
__device__ void sweep_in(const Item& item) {
  const Call& call = item.call;
  Cells<Real>* table = kDirection == kAlpha ? call.alpha : call.beta;
  if (table) table += call.table_starts[item.index];
  Scaled<T>* const column = reinterpret_cast<Scaled<T>*>(call.edges + Index(blockIdx.x) * call.edge_pitch);
  for (int first = 0; first <= item.length; first += blockDim.x)
    sweep_positions<kDirection>(item, first, table, column);
}

template <Direction kDirection>
__device__ void sweep(const Item& item) {
  if (item.frames == 0 || item.length > item.frames) {
    if (kDirection == kAlpha && threadIdx.x == 0)
      item.call.totals[item.index] = item.length ? Scaled<double>::zero() : Scaled<double>::one();
  } else if (item.is_long()) {
    sweep_in<kDirection, Precise>(item);
  } else {
    sweep_in<kDirection, Real>(item);
  }
}

extern "C" __global__ void __launch_bounds__(kMostScanThreads, 1) scan(const CTCFAST_IN_PLACE Call call) {
  if (blockIdx.x < call.items) sweep<kAlpha>(Item(call, blockIdx.x));
  else sweep<kBeta>(Item(call, blockIdx.x - call.items));
}
