// The passes over whole rows: softmax denominators, and the gradient.
#pragma once

#include "emissions.hpp"

namespace ctcfast::CTCFAST_BUILD {

// For each frame of a strip, the highest score and the sum of exp(score - highest). The sum is NaN for a frame that
// holds NaN or +infinity, or only -infinity.
struct Denominators {
  Vec highest;
  double sum[kLanes];
};

// Adds numbers in [0, 1] without losing their low bits. Starting from 1 makes each rounding error exactly known.
struct CompensatedSum {
  Vec one_plus_sum = broadcast(1), lost{};

  CTCFAST_INLINE void add(Vec x) {
    const Vec rounded = one_plus_sum + x;
    lost += x - (rounded - one_plus_sum);
    one_plus_sum = rounded;
  }
  double lane(int i) const { return double(one_plus_sum[i]) - 1 + lost[i]; }
  double all_lanes() const { return double(lane_sum(one_plus_sum - 1)) + lane_sum(lost); }
};

// Short rows are transposed, so that a vector spans frames and nothing is added across lanes. Long rows are streamed.
class Softmax {
 public:
  Softmax(const Job& job, const Item& item, Arena& arena)
      : job_(job), item_(item), by_columns_(job.classes <= kMostColumns),
        exps_(arena.take<Vec>((by_columns_ ? job.classes : job.classes / kLanes) + 2 * kMargin) + kMargin),
        present_(arena.take<std::int32_t>(by_columns_ ? 0 : min(job.classes, item.length + 1))) {}

  bool backwards = false;  // the order in which blocks will come

  bool by_columns() const { return by_columns_; }

  // Where the target uses much of a short row, one exponential for each class serves the lattice and the softmax.
  bool shares_numerators(const Target& target) const {
    return job_.use_softmax && by_columns_ && job_.classes <= 2 * target.columns + 32;
  }

  // Where a strip's numerators are, if they are shared.
  struct Known {
    const Emissions<Scaled>* emissions;
    int strip;
  };

  Denominators denominators(Span strip, Known known = Known{}) {
    if (by_columns_) return exp_columns(strip, known);
    Denominators result{};
    for (Index frame = strip.begin; frame < strip.end; ++frame) exp_row(frame, frame - strip.begin, result);
    return result;
  }

  // Writes factor * (softmax - posterior) over a strip, or without the softmax if the job has none in its gradient.
  Denominators write_grad(const Gradient& grad, Span strip, const Target& target, const Vec* posteriors, Known known) {
    if (by_columns_) return write_columns(grad, strip, target, posteriors, known);
    return write_rows(grad, strip, target, posteriors);
  }

 private:
  static constexpr Index kMostColumns = 400;
  static constexpr Index kMargin = 16;  // vectors beyond either end of `exps_` that may be read and discarded

  Denominators exp_columns(Span strip, Known known) {
    Vec* const exps = exps_;
    const Index classes = job_.classes;
    Vec highest;
    CompensatedSum sum;
    if (known.emissions) {
      known.emissions->numerators(known.strip, exps);
      highest = known.emissions->shift(known.strip);
      for (Index c = 0; c < classes; ++c) sum.add(exps[c]);
    } else {
      with_rows(item_.logits, classes, [&](auto rows) { rows.read_columns(strip, exps); });
      highest = exps[0];
      for (Index c = 1; c < classes; ++c) highest = max(highest, exps[c]);
      for (Index c = 0; c < classes; ++c) sum.add(exps[c] = exp(exps[c] - highest));
    }
    Denominators result{highest, {}};
    for (int i = 0; i < kLanes; ++i) result.sum[i] = sum.lane(i);
    return result;
  }

  Denominators write_columns(const Gradient& grad, Span strip, const Target& target, const Vec* posteriors,
                             Known known) {
    Vec* const exps = exps_;
    Denominators result{};
    Vec sum = broadcast(1);
    if (job_.softmax_in_grad) {
      result = exp_columns(strip, known);
      for (int i = 0; i < kLanes; ++i) sum[i] = result.sum[i];
    } else {
      for (Index c = 0; c < job_.classes; ++c) exps[c] = Vec{};
    }
    for (Index k = 0; k < target.columns; ++k) exps[target.class_of[k]] -= posteriors[k] * sum;
    const Vec scale = Real(grad.factor) / sum;
    with_rows(grad.matrix, job_.classes, [&](auto rows) {
      rows.write_columns(strip, [=](Index c) CTCFAST_INLINE_LAMBDA { return scaled(exps[c], scale); });
    });
    return result;
  }

  void exp_row(Index frame, int lane, Denominators& result) {
    Real* const exps = reinterpret_cast<Real*>(exps_);
    const Index classes = job_.classes, ahead = this->ahead(frame);
    with_rows(item_.logits, classes, [&](const auto rows) {
      const Index last = rows.last_vector();
      constexpr int kUnrolled = 4;
      const Index unrolled_end = last - last % (kUnrolled * kLanes);

      Vec highs[kUnrolled];
      for (Vec& high : highs) high = rows.read(frame, last);
      for (Index c = 0; c < unrolled_end; c += kUnrolled * kLanes)
        unroll<kUnrolled>([&](int i) CTCFAST_INLINE_LAMBDA {
          highs[i] = max(highs[i], rows.read(frame, c + i * kLanes));
        });
      for (Index c = unrolled_end; c < last; c += kLanes) highs[0] = max(highs[0], rows.read(frame, c));
      const Real highest = lane_max(max(max(highs[0], highs[1]), max(highs[2], highs[3])));

      const auto exp_at = [&](Index c) CTCFAST_INLINE_LAMBDA {
        rows.prefetch(ahead, c);
        const Vec value = exp(rows.read(frame, c) - highest);
        store<Real>(exps + c, value);
        return value;
      };
      CompensatedSum sum;
      Index c = 0;
      for (; c + kLanes < last; c += 2 * kLanes) sum.add(exp_at(c) + exp_at(c + kLanes));
      for (; c < last; c += kLanes) sum.add(exp_at(c));
      sum.add(lane_numbers() < Real(c - last) ? Vec{} : exp_at(last));
      result.highest[lane] = highest;
      result.sum[lane] = sum.all_lanes();
    });
  }

  Denominators write_rows(const Gradient& grad, Span strip, const Target& target, const Vec* posteriors) {
    Real* const exps = reinterpret_cast<Real*>(exps_);
    Index present = 0;
    for (Index k = 0; k < target.columns; ++k) {
      present_[present] = k;
      present += any(posteriors[k] != 0);
    }
    Denominators result{};
    for (int lane = 0; lane < strip.size(); ++lane) {
      const Index frame = strip.begin + lane;
      Real sum = 1;
      if (job_.softmax_in_grad) {
        exp_row(frame, lane, result);
        sum = result.sum[lane];
      } else {
        std::memset(exps, 0, job_.classes * sizeof(Real));
      }
      for (Index i = 0; i < present; ++i) exps[target.class_of[present_[i]]] -= posteriors[present_[i]][lane] * sum;
      const Vec scale = broadcast(Real(grad.factor) / sum);
      with_rows(grad.matrix, job_.classes, [&](const auto rows) {
        // Prefetching the whole row for writing is no faster.
        rows.prefetch_ends(ahead(frame));
        rows.write_row(frame, job_.bypass_cache,
                       [=](Index c) CTCFAST_INLINE_LAMBDA { return scaled(load<Real>(exps + c), scale); });
      });
    }
    return result;
  }

  // The row to ask for while this one is worked on.
  Index ahead(Index frame) const {
    const Index next = frame + (job_.classes > 2048 ? 1 : 2);
    return max(0, min(item_.frames - 1, backwards && next / kBlock != frame / kBlock ? next - 2 * kBlock : next));
  }

  // Adding 0 turns -0 into 0.
  static CTCFAST_INLINE Vec scaled(Vec x, Vec scale) { return multiply_add(x, scale, Vec{}); }

  static Vec lane_numbers() {
    Vec numbers;
    for (int i = 0; i < kLanes; ++i) numbers[i] = i;
    return numbers;
  }

  const Job& job_;
  const Item& item_;
  const bool by_columns_;
  Vec* const exps_;  // by class over a strip, or one row
  std::int32_t* const present_;  // the columns whose posterior isn't 0 throughout a strip
};

}  // namespace ctcfast::CTCFAST_BUILD
