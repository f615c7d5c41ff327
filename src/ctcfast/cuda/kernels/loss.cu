// Each item's loss, and their reduction. A block takes an item.

__device__ inline double settle_loss(const Call& call, const Item& item) {
  Index bad_labels = 0, repeats = 0;
  for (Index position = Block::rank(); position < item.length; position += kThreads) {
    bad_labels += item.label(position) == call.blank;
    repeats += item.repeats(position);
  }
  if (!item.lengths_valid || Block::sum(bad_labels)) return not_a_number();
  if (item.frames < item.length + Block::sum(repeats)) return infinity();

  // What is common to a frame's cells, the shift, the dither and the softmax's denominator, stayed out of the lattice.
  double outside = 0;
  for (int frame = Block::rank(); frame < item.frames; frame += kThreads) {
    const double shift = call.shifts[item.frame_index(frame)];
    if (call.use_softmax) {
      const Denominator denominator = call.denominators[item.frame_index(frame)];
      outside += (denominator.highest - shift) + log(denominator.sum);
    } else {
      outside -= shift;
    }
    outside -= kDitherUnit * dither(frame, item.frames);
  }
  outside = Block::sum(outside);
  if (outside != outside) return not_a_number();

  const Scaled<double> total = call.totals[item.index];
  const double loss = fma(double(total.exponent), -0.6931471805599453, outside) - log(total.mantissa);
  if (!item.has_paths() || loss > kLossLimit) return infinity();
  return call.use_softmax && loss <= 0 ? 0 : loss;
}

// `finish_rows` had to write the gradient before the loss was known to be finite.
__device__ inline void correct_grad(const Call& call, const Item& item, double loss) {
  if (loss == loss && (loss < infinity() || !item.has_paths())) return;
  if (item.factor<Real>() == 0) return;
  const Matrix grad = call.grad[item.index];
  for (Index frame = Warp::index_in_block(); frame < (item.lengths_valid ? item.frames : grad.frames);
       frame += kThreads / kWarp)
    call.row(grad, frame).fill<Warp>(loss != loss ? not_a_number() : 0);
}

__device__ inline Outcome outcome_of(const Call& call, const Item& item, double loss) {
  if (!(fabs(loss) < infinity())) return loss != loss ? kAllNan : kAllZero;
  return call.use_softmax || is_rounded(item) ? kWithSoftmax : kWithoutSoftmax;
}

// Whether every other block has got this far, so that what they wrote can be read.
__device__ inline bool is_last_block(const Call& call) {
  int last = 0;
  if (threadIdx.x == 0) {
    __threadfence();
    last = atomicAdd(call.finished, 1u) == gridDim.x - 1;
    __threadfence();
  }
  return Block::sum(last);
}

extern "C" __global__ void __launch_bounds__(kThreads, 1) reduce(const CTCFAST_IN_PLACE Call call) {
  if (blockIdx.x < call.items) {
    const Item item(call, blockIdx.x);
    const double loss = settle_loss(call, item), factor = item.factor<double>();
    if (call.writes_grad) correct_grad(call, item, loss);
    const Outcome outcome = outcome_of(call, item, loss);
    // Both select 0 rather than multiply by it: 0 * inf is NaN.
    const double term = factor == 0 || (call.zero_infinity && loss == infinity()) ? 0 : factor * loss;
    if (threadIdx.x == 0) {
      call.outcomes[item.index] = outcome;
      if (call.summed) call.terms[item.index] = term;
      else call.result[item.index] = term;
    }
  }
  if (!call.summed || !is_last_block(call)) return;
  const volatile double* terms = call.terms;  // past this multiprocessor's cache
  double sum = 0;
  for (Index item = Block::rank(); item < call.items; item += kThreads) sum += terms[item];
  sum = Block::sum(sum);
  if (threadIdx.x == 0) *call.result = sum;
}
