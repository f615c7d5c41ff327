// The losses and gradients of short items, side by side.
//
// In the lattice each lane holds an item, so no lane idles for want of labels and no step waits for the one before.
// Outside it, an item is read and written as any other is, with frames along the lanes; a transpose joins the two.
// An item with fewer frames than its neighbours gets more, in which the blank is certain. They change none of its bits.
#pragma once

#include "checkpoints.hpp"
#include "outcome.hpp"
#include "posteriors.hpp"
#include "rounding.hpp"

namespace ctcfast::CTCFAST_BUILD {

// As `AlongLanes`, where a position is a whole vector. Too few roundings add up here for an entry to need a weight.
struct AlongVectors {
  Scaled edge = Scaled::zero();

  CTCFAST_INLINE Scaled pass(Scaled position) { return std::exchange(edge, position); }
  static CTCFAST_INLINE Scaled enter(Scaled staying, Scaled entering, Unweighted) { return staying + entering; }
  static CTCFAST_INLINE Scaled enter(Scaled staying, Scaled entering, Scaled weight) {
    return plus_weighted(staying, entering, weight);
  }
};

class ShortItems {
 public:
  // There are from 1 to kLanes members.
  ShortItems(const Job& job, Member* members, int count, Arena& arena)
      : job_(job), members_(members), count_(count), arena_(arena), targets_(arena.take<Target>(count)) {
    for (int lane = 0; lane < count; ++lane) {
      const Item& item = *members[lane].item;
      new (targets_ + lane) Target(job, item, arena);
      frames_ = max(frames_, item.frames);
      last_ = max(last_, item.length);
      lengths_[lane] = item.length;
      middles_[lane] = item.frames / 2;
      for (Index i = 1; i < item.length; ++i) repeats_[i][lane] = item.repeats[i] ? -1 : 0;
    }
    strips_ = ceil_div(frames_, kLanes);
    squares_ = arena.take<Square>(strips_ * (last_ + 1));
    shifts_ = arena.take<Vec>(count * strips_);
    alpha_ = arena.take<Cells<Scaled>>((with_grad() ? frames_ : 1) * (last_ + 1));
  }

  void run() {
    for (int lane = 0; lane < count_; ++lane) read_item(lane);
    transpose_squares(&Square::mantissa, count_);
    transpose_squares(&Square::exponent, count_);
    const Scaled totals = job_.delay_penalty ? sweep(entry_weights()) : sweep(NoDelay());
    if (with_grad()) transpose_squares(&Square::mantissa, kLanes);
    for (int lane = 0; lane < count_; ++lane) finish_item(lane, {totals.mantissa[lane], totals.exponent[lane]});
  }

 private:
  // One position's emissions over a strip, with a row for each item or, once transposed, for each frame. The last
  // position has no label, and holds the blank's. Beta's sweep leaves the posteriors in place of the mantissas.
  struct Square {
    Vec mantissa[kLanes], exponent[kLanes];

    Scaled operator[](Index row) const { return {mantissa[row], exponent[row]}; }
  };

  bool with_grad() const { return members_[0].grad->matrix.data; }
  Square* squares(Index strip) const { return squares_ + strip * (last_ + 1); }

  void read_item(int lane) {
    throw_if_stopped(job_);
    const Item& item = *members_[lane].item;
    const Target& target = targets_[lane];
    Arena scratch(arena_.rest());
    Emissions<Scaled> emissions(job_, item, target, {0, target.blocks}, kTargetColumns, false, scratch);
    for (Index strip = 0; strip < strips_; ++strip) {
      const Index left = item.frames - strip * kLanes, index = strip % kStrips;
      if (left > 0 && index == 0) emissions.read(strip / kStrips);
      if (left > 0) shifts_[lane * strips_ + strip] = emissions.shift(index);
      const Mask counted = lane_numbers() < Real(left);
      Square* const square = squares(strip);
      for (Index i = 0, last = last_; i <= last; ++i) {
        // Beta is zero past the item's last label, so any emission will do there.
        Scaled p = i == last ? Scaled::one() : Scaled::zero();
        if (left > 0) p = select(counted, emissions.column(index, i < item.length ? target.column_of[i] : 0), p);
        square[i].mantissa[lane] = p.mantissa;
        square[i].exponent[lane] = p.exponent;
      }
    }
    members_[lane].loss = emissions.saw_nan_or_infinity() ? NAN : 0;
  }

  // Only the first `filled` rows of each square hold anything.
  void transpose_squares(Vec (Square::*part)[kLanes], int filled) {
    for (Index n = 0; n < strips_ * (last_ + 1); ++n) {
      Vec* const rows = squares_[n].*part;
      transpose([&](int i) CTCFAST_INLINE_LAMBDA { return rows[i < filled ? i : 0]; },
                [&](int i, Vec column) CTCFAST_INLINE_LAMBDA { rows[i] = column; });
    }
  }

  // By frame.
  const Scaled* entry_weights() {
    Scaled* const weights = arena_.take<Scaled>(frames_);
    for (Index frame = 0; frame < frames_; ++frame) weights[frame] = entry_weight<Scaled>(job_, middles_ - Real(frame));
    return weights;
  }

  // Gives each item's total.
  template <class Weights>
  Scaled sweep(Weights weights) {
    const Scaled totals = sweep_alpha(weights);
    if (with_grad()) sweep_beta(weights, totals.exponent);
    return totals;
  }

  template <class Weights>
  Scaled sweep_alpha(Weights weights) {
    const Index last = last_, pitch = with_grad() ? last + 1 : 0;
    Cells<Scaled>* before = alpha_;
    for (Index i = 0; i <= last; ++i) before[i] = {i ? Scaled::zero() : Scaled::one(), Scaled::zero()};
    for (Index frame = 0; frame < frames_; ++frame) {
      const Square* const p = squares(frame / kLanes);
      const Index row = frame % kLanes;
      const Scaled p_blank = p[last][row];
      Cells<Scaled>* const after = alpha_ + frame * pitch;
      AlongVectors links;
      for (Index i = 0; i <= last; ++i) {
        Cells<Scaled> cells = before[i];
        advance(cells, links, repeats_[i], p_blank, p[i][row], weights[frame]);
        after[i] = cells;
      }
      if (frame % kBlock == kBlock - 1) normalise(after);
      before = after;
    }
    Scaled totals = before[0].blank;
    for (Index i = 1; i <= last; ++i)
      totals = select(lengths_ == Real(i), before[i].blank + before[i - 1].label, totals);
    return normalised(totals);
  }

  template <class Weights>
  void sweep_beta(Weights weights, Vec reference) {
    const Index last = last_;
    Cells<Scaled> beta[kMostShortLabels + 1];
    for (Index i = 0; i <= last; ++i) {
      beta[i].blank = select(lengths_ == Real(i), Scaled::one(), Scaled::zero());
      beta[i].label = select(lengths_ == Real(i + 1), Scaled::one(), Scaled::zero());
    }
    for (Index frame = frames_ - 1; frame >= 0; --frame) {
      Square* const p = squares(frame / kLanes);
      const Index row = frame % kLanes;
      const Scaled p_blank = p[last][row];
      const Cells<Scaled>* const alpha = alpha_ + frame * (last + 1);
      AlongVectors links;
      Vec blank{};
      for (Index i = last; i >= 0; --i) {
        Cells<Scaled> cells = beta[i];
        const Scaled p_label = p[i][row];
        blank += (alpha[i].blank * cells.blank).over(reference);
        p[i].mantissa[row] = (alpha[i].label * cells.label).over(reference);
        retreat(cells, links, repeats_[i], p_blank, p_label, weights[frame]);
        beta[i] = cells;
      }
      p[last].mantissa[row] = blank;
      if (frame % kBlock == 0) normalise(beta);
    }
  }

  void normalise(Cells<Scaled>* row) const {
    for (Index i = 0; i <= last_; ++i) row[i] = {normalised(row[i].blank), normalised(row[i].label)};
  }

  void finish_item(int lane, const Total& total) {
    throw_if_stopped(job_);
    Member& member = members_[lane];
    const Item& item = *member.item;
    const bool is_nan = std::isnan(member.loss);
    member.status = is_nan ? kDone : settle_loss(job_, item, total, write_item(lane, total), member.loss);
    if (member.status == kDone) complete_grad(job_, item, *member.grad, member.loss, arena_.rest());
  }

  // Writes the counted frames of the gradient, if there is one, and gives the loss outside the lattice.
  double write_item(int lane, const Total& total) {
    const Member& member = members_[lane];
    const Target& target = targets_[lane];
    const bool writes = with_grad() && total.is_exact();
    const Gradient grad = gradient_for(job_, *member.item, *member.grad, arena_.rest());
    Arena scratch(arena_.rest());
    Softmax softmax(job_, *member.item, scratch);
    LogScale scale(job_);
    for_each_strip({0, target.frames}, [&](int index, Span strip) {
      Denominators denominators{};
      if (job_.use_softmax && !(writes && grad.has_softmax)) denominators = softmax.denominators(strip);
      if (writes) {
        Vec columns[kMostShortLabels + 1];
        add_by_column(lane, index, columns);
        const Denominators found = softmax.write_grad(grad, strip, target, columns, Softmax::Known{});
        if (job_.use_softmax && grad.has_softmax) denominators = found;
      }
      scale.add(strip, denominators, shifts_[lane * strips_ + index]);
    });
    return scale.value();
  }

  void add_by_column(int lane, Index strip, Vec* columns) const {
    const Target& target = targets_[lane];
    const Square* const square = squares(strip);
    Vec sum = columns[0] = square[last_].mantissa[lane];
    // Columns are numbered in the order in which they first appear.
    for (Index i = 0, seen = 0; i < target.length; ++i) {
      const Index k = target.column_of[i];
      const Vec posterior = square[i].mantissa[lane];
      columns[k] = k > seen ? posterior : columns[k] + posterior;
      seen = max(seen, k);
      sum += posterior;
    }
    normalise_columns(columns, target.columns, sum);
  }

  const Job& job_;
  Member* const members_;
  const int count_;
  Arena& arena_;
  Target* const targets_;
  Index frames_ = 0, strips_ = 0, last_ = 0;  // the most frames and strips of any item, and the last position
  Vec lengths_{}, middles_{};
  Mask repeats_[kMostShortLabels + 1] = {};
  Square* squares_;       // (strips, positions)
  Vec* shifts_;           // (items, strips)
  Cells<Scaled>* alpha_;  // (frames, positions), or one row if there is no gradient
};

inline Status short_losses(const Job& job, Member* members, Index count) {
  for (Index first = 0; first < count; first += kLanes) {
    Arena arena(thread_workspace());
    ShortItems(job, members + first, min(kLanes, count - first), arena).run();
  }
  return kDone;
}

}  // namespace ctcfast::CTCFAST_BUILD
