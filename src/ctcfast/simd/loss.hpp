// The loss and gradient of one item.
//
// Alpha sweeps the first half of the frames and beta the second. Where they meet they give the loss. Each then
// carries on through the other's half, over the few tiles that hold the posterior, and the other's values there are
// replayed from its checkpoints. The halves share nothing but that meeting, so two threads can take one each.
#pragma once

#include "outcome.hpp"
#include "posteriors.hpp"
#include "pruning.hpp"
#include "rounding.hpp"
#include "tasks.hpp"

namespace ctcfast::CTCFAST_BUILD {

template <Direction kDirection>
class Half {
 public:
  // log_scales[block] receives the loss that the block's frames add outside the lattice.
  Half(const Job& job, const Item& item, const Gradient& grad, const Target& target, Span blocks, double* log_scales,
       Arena& arena)
      : job_(job), item_(item), grad_(grad), target_(target), blocks_(blocks), log_scales_(log_scales),
        with_grad_(grad.matrix.data),
        softmax_(job, item, arena),
        shares_numerators_(softmax_.shares_numerators(target)),
        emissions_(job, item, target, blocks, shares_numerators_ ? kAllClasses : kTargetClasses, with_grad_, arena),
        plain_(emissions_, arena), wide_(target, plain_, arena), sweep_(job, target, emissions_, &wide_, arena),
        checkpoints_(sweep_, blocks, target.all_tiles(), with_grad_, arena),
        pruner_(sweep_, checkpoints_, SumCeiling(plain_)) {}

  // Writing the gradient gives the softmax's denominators, so the first pass can leave them to the second.
  bool defers_softmax() const { return job_.use_softmax && with_grad_ && grad_.has_softmax; }

  // It has to be called again until the pruner has its proof.
  void first_pass() {
    softmax_.backwards = kDirection == kBeta;
    pruner_.record([&](Index block) {
      emissions_.read(block);
      if (defers_softmax() || block != nth<kDirection>(blocks_, scales_recorded_)) return;
      record_scale(block);
      ++scales_recorded_;
    });
  }

  void catch_up_on_softmax() {
    for (Index block = blocks_.begin; block < blocks_.end; ++block) {
      throw_if_stopped(job_);
      emissions_.read(block);
      record_scale(block);
    }
  }

  auto& pruner() { return pruner_; }
  const Cells<Scaled>* row() const { return sweep_.row; }
  bool saw_nan_or_infinity() const { return emissions_.saw_nan_or_infinity(); }

  // What a second pass needs, set up before either half moves its row.
  struct Meeting {
    const Total total;
    Cells<Scaled>*opposite, *replayed;
    LiveTiles live;
    Posteriors posteriors;
    Doubt doubt;
  };

  Meeting meet(const Cells<Scaled>* opposite_row, const Total& total, Arena& arena) const {
    Meeting meeting{total, arena.take<Cells<Scaled>>(target_.tiles), arena.take<Cells<Scaled>>(target_.tiles),
                    {total, item_, target_, arena}, {target_, emissions_, plain_, total.exponent, arena},
                    Doubt(target_)};
    meeting.live.search(sweep_.row, opposite_row, target_.all_tiles());
    meeting.live.update();
    for (const Span run : meeting.live)
      for (Index tile = run.begin; tile < run.end; ++tile) meeting.opposite[tile] = opposite_row[tile];
    return meeting;
  }

  // Finds the doubt, and if it `writes`, the gradient. It gives up once the doubt is excessive.
  void second_pass(Meeting& meeting, bool writes) {
    softmax_.backwards = kDirection == kAlpha;
    auto visit = [&](Index block, Span window) {
      meeting.live.clear_others(meeting.opposite, window);
      meeting.posteriors.start_block();
      plain_.update();
      for (const Span run : meeting.live)
        cross(meeting, sweep_.reaching(run, {block, block + 1}) & window);
      meeting.live.update();
      meeting.doubt.add(sweep_.row, meeting.opposite, meeting.live, meeting.total);
      if (writes) write_grad(block, meeting.posteriors);
      return meeting.doubt.is_excessive() ? Span{} : meeting.live.hull();
    };
    checkpoints_.unwind(meeting.live.hull(), visit);
  }

 private:
  // Takes the opposite row over the current block, in the tiles that a run of live ones can reach.
  void cross(Meeting& meeting, Span tiles) {
    Cells<Scaled>*const opposite = meeting.opposite, *const replayed = meeting.replayed;
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) replayed[tile] = sweep_.row[tile];
    // For what comes next: short rows of the gradient, or as much of long rows of logits as there is time for.
    const bool short_rows = softmax_.by_columns();
    const Index classes = short_rows ? job_.classes : min(job_.classes, 3 * kLanes * tiles.size());
    const Prefetcher prefetcher(short_rows ? grad_.matrix : item_.logits, classes, emissions_.frames(), tiles);
    if constexpr (kDirection == kAlpha) meeting.posteriors.add(replayed, opposite, kBeta, tiles, prefetcher);
    else meeting.posteriors.add(opposite, replayed, kAlpha, tiles, prefetcher);
    meeting.live.search(sweep_.row, opposite, tiles);
  }

  Softmax::Known known(int strip) const {
    return {shares_numerators_ ? &plain_ : nullptr, strip, emissions_.shift(strip)};
  }

  void write_grad(Index block, Posteriors& posteriors) {
    const auto write = [&](int index, Span strip) {
      return softmax_.write_grad(grad_, strip, target_, posteriors.finish_strip(index), known(index));
    };
    defers_softmax() ? record_scale(block, write) : for_each_strip(emissions_.frames(), write);
  }

  void record_scale(Index block) {
    if (shares_numerators_) plain_.update();
    record_scale(block, [&](int index, Span strip) {
      return job_.use_softmax ? softmax_.denominators(strip, known(index)) : Denominators{};
    });
  }

  template <class GetDenominators>
  void record_scale(Index block, GetDenominators get) {
    LogScale scale(job_);
    for_each_strip(emissions_.frames(), [&](int index, Span strip) {
      // Shared numerators carry the dither into the denominators, and there it cancels.
      const Vec dither = shares_numerators_ ? Vec{} : emissions_.dither(strip);
      scale.add(strip, get(index, strip), emissions_.shift(index), dither);
    });
    log_scales_[block] = scale.value();
  }

  const Job& job_;
  const Item& item_;
  const Gradient& grad_;
  const Target& target_;
  const Span blocks_;
  double* const log_scales_;
  const bool with_grad_;
  Softmax softmax_;
  const bool shares_numerators_;
  Emissions<Scaled> emissions_;
  PlainEmissions plain_;
  WideSweep<kDirection> wide_;
  const Sweep<kDirection, Scaled> sweep_;
  Checkpoints<Sweep<kDirection, Scaled>> checkpoints_;
  Pruner<Sweep<kDirection, Scaled>, SumCeiling> pruner_;
  Index scales_recorded_ = 0;  // by first passes
};

// Writes the counted frames of the gradient, and tells whether this precision was enough. If not, some may be written,
// unless it is to `rehearse` first.
inline bool write_both_halves(Half<kAlpha>& early, Half<kBeta>& late, const Total& total, bool rehearse,
                              Handover& handover, Arena& arena) {
  using Meetings = std::pair<Half<kAlpha>::Meeting, Half<kBeta>::Meeting>;
  const auto meet = [&] {
    return Meetings(early.meet(late.row(), total, arena), late.meet(early.row(), total, arena));
  };
  const auto pass = [&](Meetings meetings, bool writes) {
    // The late half was read last, so more of it is still in cache.
    run_both(handover, [&] { late.second_pass(meetings.second, writes); },
             [&] { early.second_pass(meetings.first, writes); });
    return !meetings.first.doubt.is_excessive(&meetings.second.doubt);
  };
  const Meetings meetings = meet();
  return (!rehearse || pass(meet(), false)) && pass(meetings, true);
}

// Sets the loss. Where that is finite, also writes the counted frames of the gradient.
inline Status sweep_item(const Job& job, const Item& item, const Gradient& grad, Handover& handover, double& loss) {
  if (item.frames < item.min_frames || item.frames == 0) return loss = item.length ? INFINITY : 0, kDone;
  if (item.frames + item.length * most_delay_bits(job, item.frames) > kExactExponent) return kNeedsDouble;

  Arena arena(thread_workspace());
  const Target target(job, item, arena);
  double* log_scales = arena.take<double>(target.blocks);
  Half<kAlpha> early(job, item, grad, target, {0, target.blocks / 2}, log_scales, arena);
  Half<kBeta> late(job, item, grad, target, {target.blocks / 2, target.blocks}, log_scales, arena);
  Total total;
  for (bool is_proved = false; !is_proved;) {
    run_both(handover, [&] { early.first_pass(); }, [&] { late.first_pass(); });
    if (early.saw_nan_or_infinity() || late.saw_nan_or_infinity()) return loss = NAN, kDone;
    total = Total::of(early.row(), late.row(), target.tiles);
    is_proved = early.pruner().is_proved(total.exponent - late.pruner().highest());
    is_proved &= late.pruner().is_proved(total.exponent - early.pruner().highest());
  }

  const bool has_grad = grad.matrix.data && total.is_exact();
  // Logits may be overwritten only once it is certain that no other precision will need them.
  const bool rehearse = job.in_place && Doubt::is_possible(target);
  const bool written = has_grad && write_both_halves(early, late, total, rehearse, handover, arena);
  // Without a whole second pass the denominators are missing, and a NaN among them outranks an infinite loss.
  if (!written && early.defers_softmax())
    run_both(handover, [&] { early.catch_up_on_softmax(); }, [&] { late.catch_up_on_softmax(); });

  long double outside = item.length * std::log(double(kEntryWeight));
  for (Index block = 0; block < target.blocks; ++block) outside += log_scales[block];
  const Status status = settle_loss(job, item, total, outside, loss);
  return has_grad && !written ? kPosteriorsInDoubt : status;
}

inline Status loss_and_grad(const Job& job, const Item& item, const Gradient& grad, Handover& handover, double& loss) {
  const Status status = sweep_item(job, item, gradient_for(job, item, grad, thread_workspace()), handover, loss);
  if (status == kDone) complete_grad(job, item, grad, loss, thread_workspace());
  return status;
}

}  // namespace ctcfast::CTCFAST_BUILD
