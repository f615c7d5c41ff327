// The CTC recursion. A block sweeps one item in one direction, with one position in each thread's registers.
// Beta is alpha of the reversed target over the reversed frames.

constexpr int kStep = 8;  // frames from one barrier, and one renormalisation, to the next
constexpr int kMostScanWarps = 12;  // leaves a thread 168 registers; with the 128 of 16 warps, double spills
// Even with dither, an addition can tilt a posterior by 1.4e-8, and a path takes one for each frame and each label.
// An item with more of those than this is swept in double precision.
constexpr int kMostAdditionsInFloat = 1280;

// A frame's emissions are relative to its shift, the highest score among the blank and the target's classes.
// The shift is NaN if one of them is NaN or +infinity.
extern "C" __global__ void __launch_bounds__(kThreads) find_shifts(const __grid_constant__ Call call) {
  if (blockIdx.x == 0 && threadIdx.x == 0) *call.finished = 0;
  if (Warp::index() >= call.items * call.max_frames) return;
  const Item item(call, Warp::index() / call.max_frames);
  const Index frame = Warp::index() - item.frame_index(0);
  if (frame >= item.frames || item.length > item.frames) return;

  const Row row = call.row(item.logits, frame);
  Real highest = -infinity();
  for (int position = Warp::rank(); position <= item.length; position += kWarp) {
    const Real score = Real(row[position < item.length ? item.label(position) : call.blank]);
    highest = fmax(highest, score == score ? score : infinity());
  }
  highest = Warp::highest(highest);
  if (Warp::rank() == 0)
    call.shifts[Warp::index()] = highest == infinity() ? not_a_number() : highest == -infinity() ? 0 : highest;
}

// The scores that a thread needs in one step. Lane f holds the blank's score, shift and dither of the step's frame f.
struct Scores {
  Stored label[kStep], blank;
  Real shift, dither;
};

enum Direction { kAlpha, kBeta };

// The label at a position of a sweep, or the blank beyond either end.
template <Direction kDirection>
__device__ unsigned label_at(const Item& item, int position) {
  if (position < 0 || position >= item.length) return item.call.blank;
  return item.label(kDirection == kAlpha ? position : item.length - 1 - position);
}

// Gives one label's scores, step after step. Frames past the end are impossible.
template <Direction kDirection>
class ScoreReader {
 public:
  __device__ ScoreReader(const Item& item, unsigned label)
      : item_(item), next_(reinterpret_cast<const char*>(&item.call.row(item.logits, frame(0))[label])) {}

  __device__ Scores read(int time) {
    const Call& call = item_.call;
    Scores scores;
#pragma unroll
    for (int f = 0; f < kStep; ++f) {
      scores.label[f] = f < item_.frames - time ? *reinterpret_cast<const Stored*>(next_) : Stored(-infinity());
      next_ += kDirection == kAlpha ? item_.logits.frame_stride : -item_.logits.frame_stride;
    }
    const int lanes_frame = frame(min(time + Warp::rank() % kStep, item_.frames - 1));
    scores.blank = call.row(item_.logits, lanes_frame)[call.blank];
    scores.shift = call.shifts[item_.frame_index(lanes_frame)];
    scores.dither = dither(lanes_frame, item_.frames);
    return scores;
  }

 private:
  __device__ int frame(int time) const { return kDirection == kAlpha ? time : item_.frames - 1 - time; }

  const Item& item_;
  const char* next_;
};

template <class T>
__device__ Scaled<T> from_lane(Scaled<T> x, int lane) {
  return {__shfl_sync(kAllLanes, x.mantissa, lane), __shfl_sync(kAllLanes, x.exponent, lane)};
}

// A thread's emissions in one step, held as its scores are.
template <class T>
struct Emissions {
  Scaled<T> label[kStep], blank;

  __device__ explicit Emissions(const Scores& scores)
      : blank(Scaled<T>::from_log(Real(scores.blank), scores.shift, scores.dither)) {
#pragma unroll
    for (int f = 0; f < kStep; ++f) {
      const Real shift = __shfl_sync(kAllLanes, scores.shift, f), dither = __shfl_sync(kAllLanes, scores.dither, f);
      label[f] = Scaled<T>::from_log(Real(scores.label[f]), shift, dither);
    }
  }
};

// Takes a warp's cells through the frames of one step.
//   below, above               by frame: the label under the warp's first position, and where to leave its last label
//   visit(f, arriving, cells)  sees the cells before and after frame f's emission
template <class T, class Visit>
__device__ void advance(Cells<T>& cells, bool repeat, const Emissions<T>& p, const Scaled<T>* below, Scaled<T>* above,
                        Visit visit) {
  const int lane = Warp::rank();
#pragma unroll
  for (int f = 0; f < kStep; ++f) {
    const Scaled<T> p_blank = from_lane(p.blank, f);
    Scaled<T> previous = from_lane(cells.label, lane - 1);
    if (lane == 0) previous = below[f];
    if (lane == kWarp - 1) above[f] = cells.label;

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
__device__ void sweep_positions(const Item& item, int first, Cells<Real>* table, Scaled<double>* column) {
  __shared__ Scaled<T> edges[2][kMostScanWarps + 1][kStep];
  __shared__ Scaled<T> total;  // one thread's own, kept out of everyone's registers
  // The shuffle shows the compiler that a warp's threads branch together.
  const int warp = __shfl_sync(kAllLanes, Warp::index_in_block(), 0), lane = Warp::rank();
  const int positions = item.length + 1, position = first + threadIdx.x;
  const int warps = ceil_div(min(positions - first, int(blockDim.x)), kWarp);
  const bool feeds_next_pass = warp == warps - 1 && first + blockDim.x < positions;
  const int steps = item.frames / kStep + 1;  // what enters the last blank after the last frame is the total
  const bool has_total = kDirection == kAlpha && position == item.length;
  const int stored_frames = table && position < positions ? item.frames : 0;

  const unsigned label = label_at<kDirection>(item, position);
  const bool repeat = label == label_at<kDirection>(item, position - 1);
  ScoreReader<kDirection> reader(item, label);
  Scores scores = reader.read(0);
  Cells<T> cells = {position == 0 ? Scaled<T>::one() : Scaled<T>::zero(), Scaled<T>::zero()};
  Cells<Real>* stored = table + position;

  for (int step = -warp; step < steps + warps - 1 - warp; ++step) {
    if (warp < warps && 0 <= step && step < steps) {
      const int time = step * kStep;
      const Emissions<T> emissions(scores);
      Scaled<T>*below = edges[step % 2][warp], *above = edges[step % 2][warp + 1];
      if (warp == 0 && lane < kStep) below[lane] = first ? column[time + lane].as<T>() : Scaled<T>::zero();
      __syncwarp();
      // Only now: waiting for one load waits for all that are in flight, and these have the whole recursion to arrive.
      scores = reader.read(time + kStep);

      advance(cells, repeat, emissions, below, above, [&](int f, const Cells<T>& arriving, const Cells<T>& emitted) {
        if (has_total && f == item.frames - time) total = arriving.blank;
        // Only alpha holds the frame's emission, so that alpha * beta counts it once.
        const Cells<T>& kept = kDirection == kAlpha ? emitted : arriving;
        if (f < stored_frames - time) *stored = {kept.blank.template as<Real>(), kept.label.template as<Real>()};
        stored += positions;
      });

      __syncwarp();
      if (feeds_next_pass && lane < kStep) column[time + lane] = above[lane].template as<double>();
    }
    __syncthreads();
  }
  if (has_total) item.call.totals[item.index] = normalised(total).template as<double>();
}

template <Direction kDirection>
__device__ void sweep(const Call& call, Index index) {
  const Item item(call, index);
  if (item.frames == 0 || item.length > item.frames) {
    if (kDirection == kAlpha && threadIdx.x == 0)
      call.totals[index] = item.length ? Scaled<double>::zero() : Scaled<double>::one();
    return;
  }
  Cells<Real>* table = kDirection == kAlpha ? call.alpha : call.beta;
  if (table) table += call.table_starts[index];
  Scaled<double>* column = call.edges + blockIdx.x * call.edge_pitch;
  for (int first = 0; first <= item.length; first += blockDim.x) {
    if (sizeof(Real) == 8 || item.frames + item.length > kMostAdditionsInFloat)
      sweep_positions<kDirection, double>(item, first, table, column);
    else
      sweep_positions<kDirection, Real>(item, first, table, column);
  }
}

extern "C" __global__ void __launch_bounds__(kMostScanWarps * kWarp) scan(const __grid_constant__ Call call) {
  if (blockIdx.x < call.items) sweep<kAlpha>(call, blockIdx.x);
  else sweep<kBeta>(call, blockIdx.x - call.items);
}
