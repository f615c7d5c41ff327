// The passes over whole rows: softmax denominators, and the gradient.
#pragma once

#include "plain_emissions.hpp"
#include "prefetch.hpp"

namespace ctcfast::CTCFAST_BUILD {

// For each frame of a strip, the highest score and the sum of exp(score - highest). The sum is NaN for a frame that
// holds NaN or +infinity, or only -infinity.
struct Denominators {
  Vec highest;
  Doubles sum;

  void save(double* table, Span strip) const {
    store<double>(entry_in(table, 2, 0, strip), highest);
    std::memcpy(entry_in(table, 2, 1, strip), &sum, sizeof sum);
  }

  static Denominators saved(const double* table, Span strip) {
    Denominators found{load<double>(entry_in(table, 2, 0, strip)), {}};
    std::memcpy(&found.sum, entry_in(table, 2, 1, strip), sizeof found.sum);
    return found;
  }
};

// Adds numbers of at most a few without losing their low bits. Starting from 1 makes the rounding errors known.
struct CompensatedSum {
  Vec one_plus_sum = broadcast(1), lost{};

  CTCFAST_INLINE void add(Vec x) {
    const Vec rounded = one_plus_sum + x;
    lost += x - (rounded - one_plus_sum);
    one_plus_sum = rounded;
  }

  // Adds term(0) ... term(count - 1), two at a time.
  template <class Term>
  CTCFAST_INLINE void add_all(Index count, Term term) {
    for (Index i = 0; i + 1 < count; i += 2) {
      const Vec first = term(i);
      add(first + term(i + 1));
    }
    if (count % 2) add(term(count - 1));
  }

  Doubles by_lane() const { return widened(one_plus_sum) - 1 + widened(lost); }
  double all_lanes() const { return double(lane_sum(one_plus_sum - 1)) + lane_sum(lost); }
};

// Rows of up to so many classes are transposed, so that a vector spans frames and nothing is added across lanes.
// Longer rows are streamed.
constexpr Index kMostColumns = 192;

class Softmax {
 public:
  Softmax(const Job& job, const Item& item, Arena& arena)
      : job_(job), item_(item), by_columns_(job.classes <= kMostColumns),
        exps_(arena.take<Vec>((by_columns_ ? job.classes : job.classes / kLanes) + 2 * kMargin) + kMargin),
        present_(arena.take<Present>(by_columns_ ? 0 : min(job.classes, item.length + 1))) {}

  bool backwards = false;  // the order in which blocks will come

  bool by_columns() const { return by_columns_; }

  // Where the target uses much of a short row, one exponential for each class serves the lattice and the softmax.
  bool shares_numerators(const Target& target) const {
    return job_.use_softmax && !item_.denominators && by_columns_ && job_.classes <= 2 * target.columns + 32;
  }

  // Where a strip's numerators are, if they are shared.
  struct Known {
    const PlainEmissions* emissions;
    int strip;
    Vec shift;
  };

  Denominators denominators(Span strip, Known known = Known{}) {
    if (item_.denominators) return Denominators::saved(item_.denominators, strip);
    if (by_columns_) return exp_columns(strip, known);
    return stream_rows(strip, nullptr, 0);
  }

  // Writes factor * (softmax - posterior) over a strip, or without the softmax if the gradient has none.
  Denominators write_grad(const Gradient& grad, Span strip, const Target& target, const Vec* posteriors, Known known) {
    if (grad.is_table) return write_table(grad.matrix, strip, target, posteriors), Denominators{};
    if (by_columns_) return write_columns(grad, strip, target, posteriors, known);
    return stream_rows(strip, &grad, list_present(strip, target, posteriors));
  }

 private:
  // A thousandth of a rounding.
  static constexpr Real kNegligible = std::numeric_limits<Real>::epsilon() / 2048;

  // A column whose posterior isn't negligible throughout a strip.
  struct Present {
    Real* entry;            // in `exps_`
    const Real* posterior;  // by frame
  };

  static void write_table(const Matrix& table, Span strip, const Target& target, const Vec* posteriors) {
    const auto write = [&](auto* data) {
      for (Index k = 0; k < target.columns; ++k)
        store<std::remove_pointer_t<decltype(data)>>(entry_in(data, target.columns, k, strip), posteriors[k]);
    };
    if (table.dtype == kFloat64) write(reinterpret_cast<double*>(table.data));
    else write(reinterpret_cast<float*>(table.data));
  }

  Denominators exp_columns(Span strip, Known known) {
    Vec* const exps = exps_;
    const Index classes = job_.classes;
    Vec highest;
    CompensatedSum sum;
    if (known.emissions) {
      known.emissions->numerators(known.strip, exps);
      highest = known.shift;
      sum.add_all(classes, [=](Index c) CTCFAST_INLINE_LAMBDA { return exps[c]; });
    } else {
      with_rows(item_.logits, classes, [&](auto rows) { rows.read_columns(strip, exps); });
      highest = highest_of(classes, [=](Index c) CTCFAST_INLINE_LAMBDA { return exps[c]; });
      sum.add_all(classes, [=](Index c) CTCFAST_INLINE_LAMBDA { return exps[c] = exp(exps[c] - highest); });
    }
    return {highest, sum.by_lane()};
  }

  Denominators write_columns(const Gradient& grad, Span strip, const Target& target, const Vec* posteriors,
                             Known known) {
    Vec* const exps = exps_;
    Denominators result{};
    Vec sum = broadcast(1);
    if (grad.has_softmax) {
      result = exp_columns(strip, known);
      sum = __builtin_convertvector(result.sum, Vec);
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

  Real* row_buffer() const { return reinterpret_cast<Real*>(exps_); }

  // Lanes past the strip's end may hold anything.
  Index list_present(Span strip, const Target& target, const Vec* posteriors) {
    const Mask counted = lane_numbers() < Real(strip.size());
    Present* const columns = present_;
    Real* const exps = row_buffer();
    Index count = 0;
    for (Index k = 0; k < target.columns; ++k) {
      columns[count] = {exps + target.class_of[k], reinterpret_cast<const Real*>(posteriors + k)};
      count += any((posteriors[k] > kNegligible) & counted);
    }
    return count;
  }

  struct RowSum {
    Real highest;
    double sum;
  };

  // Fills the buffer with one row's exponentials. Meanwhile it writes the row that was there, and fetches later ones.
  template <class Rows>
  CTCFAST_INLINE RowSum exp_row(const Rows& rows, Index frame, StreamingWriter& writer) const {
    Real* const exps = row_buffer();
    const Index last = rows.last_vector(), unrolled_end = last - last % (kStreams * kLanes);
    // The search for the highest takes every fourth step of the prefetcher, so that memory doesn't idle meanwhile.
    constexpr Index kRound = 4 * kStreams;
    RowPrefetcher prefetcher(item_, job_.classes, frame, backwards);
    const auto vector = [&](Index i) CTCFAST_INLINE_LAMBDA {
      if (i % kRound == 0) prefetcher.step();
      return rows.read(frame, i * kLanes);
    };
    const Real highest = lane_max(max(highest_of(job_.classes / kLanes, vector), rows.read(frame, last)));

    writer.start(item_.logits.data + frame * item_.logits.frame_stride);
    const auto exp_from = [&](Index c, auto count) CTCFAST_INLINE_LAMBDA {
      Vec values[count], sum{};
      unroll<count>([&](int i) CTCFAST_INLINE_LAMBDA { values[i] = exp(rows.read(frame, c + i * kLanes) - highest); });
      writer.step<count>();
      unroll<count>([&](int i) CTCFAST_INLINE_LAMBDA {
        store<Real>(exps + c + i * kLanes, values[i]);
        sum = i ? sum + values[i] : values[i];
      });
      return sum;
    };
    constexpr std::integral_constant<int, kStreams> kSeveral;
    constexpr std::integral_constant<int, 1> kOne;
    CompensatedSum sum;
    Index c = 0;
    for (; c < unrolled_end; c += kStreams * kLanes) {
      if (c % (kRound * kLanes)) prefetcher.step();
      sum.add(exp_from(c, kSeveral));
    }
    prefetcher.step();
    for (; c < last; c += kLanes) sum.add(exp_from(c, kOne));
    prefetcher.step();
    const Vec tail = exp_from(last, kOne);
    sum.add(lane_numbers() < Real(c - last) ? Vec{} : tail);
    return {highest, sum.all_lanes()};
  }

  // Finds a strip's denominators a row at a time, and writes its gradient if there is one.
  Denominators stream_rows(Span strip, const Gradient* grad, Index present) {
    Real highest[kLanes] = {};
    double sums[kLanes] = {};
    const bool with_softmax = !grad || grad->has_softmax;
    const bool streams = grad && StreamingWriter::suits(job_, grad->matrix);
    with_rows(item_.logits, job_.classes, [&](const auto rows) {
      StreamingWriter writer(grad ? grad->matrix : item_.logits, job_.classes, row_buffer());
      const Present* const columns = present_;
      for (Index frame = strip.begin, lane = 0; frame < strip.end; ++frame, ++lane) {
        Real sum = 1;
        if (with_softmax) {
          const RowSum row = exp_row(rows, frame, writer);
          highest[lane] = row.highest;
          sum = sums[lane] = row.sum;
        } else {
          writer.flush();
          std::memset(row_buffer(), 0, job_.classes * sizeof(Real));
        }
        if (!grad) continue;
        for (Index i = 0; i < present; ++i) *columns[i].entry -= columns[i].posterior[lane] * sum;
        const Real scale = Real(grad->factor) / sum;
        if (streams) {
          writer.prefetch_ends(frame_ahead(item_, frame, kStreams, backwards));
          writer.hold(frame, broadcast(scale));
        } else {
          write_row(grad->matrix, frame, scale);
        }
      }
      writer.flush();
    });
    Denominators result{load<Real>(highest), {}};
    std::memcpy(&result.sum, sums, sizeof sums);
    return result;
  }

  __attribute__((noinline)) void write_row(const Matrix& grad, Index frame, Real scale) const {
    const Real* const exps = row_buffer();
    const Index ahead = frame_ahead(item_, frame, 2, backwards);
    with_rows(grad, job_.classes, [&](const auto rows) {
      rows.write_row(frame, [=](Index c) CTCFAST_INLINE_LAMBDA {
        rows.prefetch(ahead, c);
        return scaled(load<Real>(exps + c), broadcast(scale));
      });
    });
  }

  const Job& job_;
  const Item& item_;
  const bool by_columns_;
  Vec* const exps_;  // by class over a strip, or one row
  Present* const present_;
};

}  // namespace ctcfast::CTCFAST_BUILD
