// The loss and gradient of one item.
//
// Alpha sweeps the first half of the frames and beta the second. Where they meet they give the loss. Each then
// carries on through the other's half, over the few tiles that hold the posterior, and the other's values there are
// replayed from its checkpoints. The halves share nothing but that meeting, so two threads can take one each.
#pragma once

#include <cmath>

#include "checkpoints.hpp"
#include "posteriors.hpp"
#include "softmax.hpp"
#include "tasks.hpp"
#include "total.hpp"

namespace ctcfast::CTCFAST_BUILD {

// Exponents are exact while they are below 2^kMantissaBits. If the total's is above this limit and the item has
// fewer frames than it, every cell that matters is in that range: a frame adds at most 1.6 to an exponent.
constexpr double kExactExponent = 1LL << (kMantissaBits - 3);

template <Direction kDirection>
class Half {
 public:
  // log_scales[block] receives the loss that the block's frames add outside the lattice.
  Half(const Job& job, const Item& item, const Gradient& grad, const Target& target, Span blocks, double* log_scales,
       Arena& arena)
      : job_(job), grad_(grad), target_(target), blocks_(blocks), log_scales_(log_scales),
        with_grad_(grad.matrix.data),
        softmax_(job, item, arena),
        emissions_(job, item, target, blocks, softmax_.shares_numerators(target), with_grad_, arena),
        row_(first_row<kDirection, Scaled>(target, arena)),
        checkpoints_({job, target, emissions_, row_}, blocks, target.all_tiles(), with_grad_, arena) {}

  // Writing the gradient gives the softmax's denominators, so the first pass can leave them to the second.
  bool defers_softmax() const { return with_grad_ && job_.softmax_in_grad; }

  void first_pass() {
    softmax_.backwards = kDirection == kBeta;
    checkpoints_.record([&](Index block) {
      emissions_.read(block);
      if (!defers_softmax()) record_scale(block);
    });
  }

  void catch_up_on_softmax() {
    for (Index block = blocks_.begin; block < blocks_.end; ++block) {
      throw_if_stopped(job_);
      emissions_.revisit(block);
      record_scale(block);
    }
  }

  const Cells<Scaled>* row() const { return row_; }
  bool saw_nan_or_infinity() const { return emissions_.saw_nan_or_infinity(); }

  // What the second pass needs, set up before either half moves its row.
  struct Meeting {
    Cells<Scaled>*opposite, *replayed;
    Posteriors posteriors;
    Doubt doubt;

    Meeting(const Target& target, const Cells<Scaled>* opposite_row, Span tiles, Arena& arena)
        : opposite(arena.take<Cells<Scaled>>(target.tiles)), replayed(arena.take<Cells<Scaled>>(target.tiles)),
          posteriors(target, arena), doubt(target) {
      for (Index tile = tiles.begin; tile < tiles.end; ++tile) opposite[tile] = opposite_row[tile];
    }
  };

  void second_pass(Meeting& meeting, const Total& total, const Pruning& pruning, Span live) {
    softmax_.backwards = kDirection == kAlpha;
    Cells<Scaled>*const opposite = meeting.opposite, *const replayed = meeting.replayed;
    auto visit = [&](Index block, Span tiles) {
      for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
        replayed[tile] = row_[tile];
        if (!live.contains(tile)) opposite[tile] = Cells<Scaled>::zero();
      }
      const Prefetcher prefetcher =
          softmax_.by_columns() ? Prefetcher(grad_.matrix, job_.classes, emissions_.frames(), tiles) : Prefetcher();
      meeting.posteriors.compute(kDirection == kAlpha ? replayed : opposite, kDirection == kAlpha ? opposite : replayed,
                                 tiles, emissions_, total.exponent, prefetcher);
      live = pruning.significant(row_, opposite, tiles);
      meeting.doubt.add(row_, opposite, live, total);
      write_grad(block, meeting.posteriors);
      return live;
    };
    checkpoints_.unwind(live, visit);
  }

 private:
  Softmax::Known known(int strip) const { return {softmax_.shares_numerators(target_) ? &emissions_ : nullptr, strip}; }

  void write_grad(Index block, const Posteriors& posteriors) {
    const auto write = [&](int index, Span strip) {
      return softmax_.write_grad(grad_, strip, target_, posteriors.strip(index), known(index));
    };
    defers_softmax() ? record_scale(block, write) : for_each_strip(emissions_.frames(), write);
  }

  void record_scale(Index block) {
    record_scale(block, [&](int index, Span strip) {
      return job_.use_softmax ? softmax_.denominators(strip, known(index)) : Denominators{};
    });
  }

  template <class GetDenominators>
  void record_scale(Index block, GetDenominators get) {
    double gaps = 0, product = 1;
    for_each_strip(emissions_.frames(), [&](int index, Span strip) {
      const Denominators denominators = get(index, strip);
      const Vec shift = emissions_.shift(index);
      for (int i = 0; i < strip.size(); ++i) {
        gaps += double(denominators.highest[i]) - shift[i];
        product *= denominators.sum[i];
      }
    });
    log_scales_[block] = job_.use_softmax ? gaps + std::log(product) : gaps;
  }

  const Job& job_;
  const Gradient& grad_;
  const Target& target_;
  const Span blocks_;
  double* const log_scales_;
  const bool with_grad_;
  Softmax softmax_;
  Emissions<Scaled> emissions_;
  Cells<Scaled>* const row_;
  Checkpoints<kDirection, Scaled> checkpoints_;
};

// Turns the lattice's total into the item's loss, unless this precision can't hold it.
inline Status settle_loss(const Job& job, const Total& total, const double* log_scales, Index blocks, double& loss) {
  constexpr long double kLog2 = 0.693147180559945309417232121458L;
  long double outside = 0;
  for (Index block = 0; block < blocks; ++block) outside += log_scales[block];
  const double found = outside - total.exponent * kLog2 - std::log(double(total.mantissa));
  if (outside != outside) {
    loss = NAN;
  } else if (total.exponent > -kExactExponent) {
    loss = found > job.loss_limit ? INFINITY : job.use_softmax && found <= 0 ? 0 : found;
  } else {
    // An inexact exponent is off by at most one rounding a frame: well under a quarter of itself.
    if (kSingle && total.exponent > kImpossible && outside - 0.75 * kLog2 * total.exponent <= job.loss_limit)
      return kNeedsDouble;
    loss = INFINITY;
  }
  return kDone;
}

// Sets the loss. Where that is finite, also writes the counted frames of the gradient.
inline Status sweep_item(const Job& job, const Item& item, const Gradient& grad, Handover& handover, double& loss) {
  if (item.frames < item.min_frames || item.frames == 0) return loss = item.length ? INFINITY : 0, kDone;
  if (item.frames > kExactExponent) return kNeedsDouble;

  Arena arena(thread_workspace());
  const Target target(job, item, arena);
  double* log_scales = arena.take<double>(target.blocks);
  Half<kAlpha> early(job, item, grad, target, {0, target.blocks / 2}, log_scales, arena);
  Half<kBeta> late(job, item, grad, target, {target.blocks / 2, target.blocks}, log_scales, arena);
  run_both(handover, [&] { early.first_pass(); }, [&] { late.first_pass(); });
  if (early.saw_nan_or_infinity() || late.saw_nan_or_infinity()) return loss = NAN, kDone;

  const Total total(early.row(), late.row(), target.tiles);
  bool doubtful = false;
  if (total.exponent > -kExactExponent) {
    if (grad.matrix.data) {
      const Pruning pruning(total, target);
      const Span live = pruning.significant(early.row(), late.row(), target.all_tiles());
      Half<kAlpha>::Meeting for_early(target, late.row(), live, arena);
      Half<kBeta>::Meeting for_late(target, early.row(), live, arena);
      run_both(handover, [&] { early.second_pass(for_early, total, pruning, live); },
               [&] { late.second_pass(for_late, total, pruning, live); });
      doubtful = Doubt::excessive(for_early.doubt, for_late.doubt);
    }
  } else if (early.defers_softmax()) {
    // There is no second pass to find the denominators, and a NaN among them outranks an infinite loss.
    run_both(handover, [&] { early.catch_up_on_softmax(); }, [&] { late.catch_up_on_softmax(); });
  }
  const Status status = settle_loss(job, total, log_scales, target.blocks, loss);
  return doubtful ? kPosteriorsNeedDouble : status;
}

inline void fill_grad(const Job& job, const Gradient& grad, Span frames, Real value) {
  with_rows(grad.matrix, job.classes, [&](const auto rows) {
    for (Index frame = frames.begin; frame < frames.end; ++frame) {
      // An item's rows can lie too far apart for the processor to fetch them ahead by itself.
      if (!job.bypass_cache) rows.for_each_vector([&](Index c) { rows.prefetch(min(frame + 8, frames.end - 1), c); });
      rows.write_row(frame, job.bypass_cache, [=](Index) { return broadcast(value); });
    }
  });
}

inline Status loss_and_grad(const Job& job, const Item& item, const Gradient& grad, Handover& handover, double& loss) {
  const Status status = sweep_item(job, item, grad, handover, loss);
  if (status != kDone || !grad.matrix.data) return status;
  // The sweep leaves out the padded frames, and all of an item that has no gradient.
  const bool counts = grad.factor != 0;
  if (!counts || !std::isfinite(loss)) fill_grad(job, grad, {0, item.frames}, counts && std::isnan(loss) ? NAN : 0);
  fill_grad(job, grad, {item.frames, grad.matrix.frames}, 0);
  return kDone;
}

}  // namespace ctcfast::CTCFAST_BUILD
