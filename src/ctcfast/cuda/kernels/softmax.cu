// The passes over whole rows. A warp takes a short row, and a block a long one.

// Writes factor * (softmax - posterior), or without the softmax if the call has none in its gradient.
template <class Team, class Shares>
__device__ void write_row(const Call& call, const Row& logits, const Row& grad, const Denominator& denominator,
                          const Shares& shares, Real factor) {
  const Real highest = denominator.highest, per_exp = 1 / Real(denominator.sum);
  add_by_class<Team>(shares, grad.classes, [&](unsigned first, const Pack<Fixed>& sums, Fixed total) {
    Pack<Real> values = {};
    if (call.softmax_in_grad) {
      const Pack<Real> scores = logits.read(first);
#pragma unroll
      for (int i = 0; i < kPack; ++i) values[i] = exp_of_gap(scores[i] - highest) * per_exp;
    }
#pragma unroll
    for (int i = 0; i < kPack; ++i) {
      // Each frame is divided by its own total: the rounding errors of alpha and beta drift, and this cancels that.
      if (sums[i]) values[i] -= Real(sums[i]) / Real(total);
      values[i] = fma(values[i], factor, Real(0));  // adding 0 turns -0 into 0
    }
    grad.write(first, values);
  });
}

// Finds a frame's denominator, and writes its gradient or saves its state if the call wants either.
template <class Team>
__device__ void finish_row(const Call& call) {
  if (Team::index() >= call.items * call.max_frames) return;
  const Item item(call, Team::index() / call.max_frames);
  const Index frame = Team::index() - item.frame_index(0);
  if (frame >= item.logits.frames) return;

  const bool counted = frame < item.frames;
  const Row logits = call.row(item.logits, frame);
  Denominator denominator = {0, 1};
  if (counted && call.use_softmax) {
    denominator = find_denominator<Team>(logits);
    if (Team::rank() == 0) call.denominators[Team::index()] = denominator;
  }
  if (call.writes_grad) {
    const Row grad = call.row(call.grad[item.index], frame);
    const Real factor = counted && item.has_paths() ? item.factor<Real>() : 0;
    if (factor == 0) grad.fill<Team>(0);
    else write_row<Team>(call, logits, grad, denominator, LatticeShares(item, frame), factor);
  } else if (call.state && counted && item.has_paths()) {
    SavedShares(item, frame).save<Team>(LatticeShares(item, frame));
  }
}

// Writes a frame's gradient from the losses and the state that an earlier call saved.
template <class Team>
__device__ void write_grad(const Call& call) {
  if (Team::index() >= call.items * call.max_frames) return;
  const Item item(call, Team::index() / call.max_frames);
  const Index frame = Team::index() - item.frame_index(0);
  if (frame >= item.logits.frames) return;

  const Row logits = call.row(item.logits, frame), grad = call.row(call.grad[item.index], frame);
  const Real factor = frame < item.frames || !item.lengths_valid ? item.factor<Real>() : 0;
  const double loss = call.losses[item.index];
  if (factor == 0 || !(fabs(loss) < infinity())) {
    grad.fill<Team>(factor != 0 && loss != loss ? not_a_number() : 0);
    return;
  }
  const Denominator denominator = call.softmax_in_grad ? find_denominator<Team>(logits) : Denominator{0, 1};
  write_row<Team>(call, logits, grad, denominator, SavedShares(item, frame), factor);
}

// The rows are the frames of one item, and the result goes where a gradient would.
template <class Team>
__device__ void log_softmax(const Call& call) {
  if (Team::index() >= call.max_frames) return;
  const Row logits = call.row(call.logits.first, Team::index()), out = call.row(call.grad.first, Team::index());
  const Denominator denominator = find_denominator<Team>(logits);
  const Real highest = denominator.highest, log_sum = log(Real(denominator.sum));
  for_each_pack<Team>(0, logits.classes, [&](unsigned first) {
    Pack<Real> values = logits.read(first);
    // In this order, a large offset common to the row cancels before it can absorb the logarithm.
#pragma unroll
    for (int i = 0; i < kPack; ++i) values[i] = (values[i] - highest) - log_sum;
    out.write(first, values);
  });
}

#define CTCFAST_ROW_KERNEL(name, team, Team)                      \
  extern "C" __global__ void __launch_bounds__(kThreads, kBlocks) \
  name##_by_##team(const __grid_constant__ Call call) {           \
    name<Team>(call);                                             \
  }

CTCFAST_ROW_KERNEL(finish_row, warp, Warp)
CTCFAST_ROW_KERNEL(finish_row, block, Block)
CTCFAST_ROW_KERNEL(write_grad, warp, Warp)
CTCFAST_ROW_KERNEL(write_grad, block, Block)
CTCFAST_ROW_KERNEL(log_softmax, warp, Warp)
CTCFAST_ROW_KERNEL(log_softmax, block, Block)
