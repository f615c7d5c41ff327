// The loss and gradient of an item whose target is a graph. The lattice is always in double precision.
// The passes over whole rows are left to the kernels in the logits' own, but for the sums that the wildcard needs.
#pragma once

#include "../outcome.hpp"
#include "../rounding.hpp"
#include "lattice.hpp"

namespace ctcfast::CTCFAST_BUILD {

// The paths through a cell, divided by 2^reference where the type has an exponent.
CTCFAST_INLINE Vec share_of(Scaled alpha, Scaled beta, Vec reference) { return (alpha * beta).over(reference); }
CTCFAST_INLINE Vec share_of(Floored alpha, Floored beta, Vec) { return alpha.value * beta.value; }

inline Real highest_exponent(const Scaled* alpha, const Scaled* beta, Index count) {
  return lane_max(highest_of(count, [=](Index v) CTCFAST_INLINE_LAMBDA { return (alpha[v] * beta[v]).exponent; }));
}
inline Real highest_exponent(const Floored*, const Floored*, Index) { return 0; }

inline void throw_unless_done(Status status) {
  if (status == kStopped) throw Stopped();
  if (status == kOutOfMemory) throw std::bad_alloc();
}

// The steps that both number types take.
template <class Number>
class GraphLoss {
 public:
  GraphLoss(const Job& job, const Item& item, const Gradient& grad, const GraphTarget& target, Arena& arena)
      : emissions(job, item, target, arena),
        alpha(job, target, emissions, arena), job_(job), item_(item), grad_(grad), target_(target),
        beta_(job, target, emissions, arena), beta_row_(final_row(target, arena)),
        pitch_(kFirstLabelColumn + std::count(target.only_wildcards + target.tiles,
                                              target.only_wildcards + target.vectors, false)),
        shares_(arena.take<Vec>(kLanes * pitch_)),
        terms_(arena.take<Vec>(kStrips * target.columns)), arena_(arena) {}

  GraphEmissions<Number> emissions;
  GraphLattice<kAlpha, Number> alpha;

  // Makes a block's emissions current for the first time.
  void read(Index block) {
    emissions.read(block);
    LogScale scale(job_);
    for_each_strip(emissions.frames(), [&](int index, Span strip) {
      const FrameSums& sums = emissions.sums(index);
      scale.add(strip, job_.use_softmax ? sums.of_all() : Denominators{}, sums.shift);
    });
    outside_ += scale.value();
  }

  // The loss, from alpha's last row. It has to come before `find_posteriors`.
  double settle(const Number* last_row) {
    const Real reference = highest_exponent(last_row, beta_row_, target_.vectors);
    reference_ = broadcast(reference);
    Vec sum{};
    for (Index v = 0; v < target_.vectors; ++v) sum += share_of(last_row[v], beta_row_[v], reference_);
    int excess;
    const Real mantissa = 2 * std::frexp(lane_sum(sum), &excess);
    const Total total{mantissa, Real(reference + alpha.exponent() + excess - 1)};
    double loss = NAN;
    if (!emissions.saw_nan_or_infinity()) settle_loss(job_, item_, total, outside_ - target_.graph.highest_final, loss);
    return loss;
  }

  // Takes beta back over the current block, whose rows of alpha these are. `posteriors` receives (strips, columns).
  // It gives the least sum of any frame's shares.
  Real find_posteriors(const Number* alpha_rows, Vec* posteriors) {
    const Index frames = emissions.frames().size();
    Vec least = broadcast(kInfinity);
    for (int strip = (frames - 1) / kLanes; strip >= 0; --strip) {
      const Index counted = min(kLanes, frames - strip * kLanes);
      std::fill(shares_ + counted * pitch_, shares_ + kLanes * pitch_, Vec{});
      beta_.retreat(beta_row_, strip, [&](int frame) CTCFAST_INLINE_LAMBDA { note_shares(alpha_rows, frame); });
      const Vec sums = add_by_column(posteriors + strip * target_.columns);
      least = min(least, select(lane_numbers() < Real(counted), sums, least));
    }
    return -lane_max(-least);
  }

  // Of the current block.
  void write_grad(const Vec* posteriors) {
    Vec exponentials[2 * kStrips] = {};
    for_each_strip(emissions.frames(), [&](int index, Span) {
      find_terms(emissions.sums(index), posteriors + index * target_.columns, terms_ + index, exponentials + index);
    });
    const bool has_wildcard = target_.graph.has_wildcard;
    const MixedBlock mixed{
        emissions.frames().begin / kBlock, target_.columns, target_.class_of, reinterpret_cast<double*>(terms_),
        grad_.has_softmax || has_wildcard ? reinterpret_cast<double*>(exponentials) : nullptr, has_wildcard};
    throw_unless_done(job_.own->write_mixed_block(job_, item_, grad_.matrix, mixed, arena_.rest()));
  }

 private:
  // Beta at the last frame, relative to the highest final score.
  static Number* final_row(const GraphTarget& target, Arena& arena) {
    const Graph& graph = target.graph;
    const auto log_of = [&](int cell) { return graph.finals()[graph.state_of()[cell]] - graph.highest_final; };
    return row_from_logs<Number>(target, arena, log_of);
  }

  // The blanks' shares are added at once, and so are those of vectors of wildcards. The sums take the first two places.
  CTCFAST_INLINE void note_shares(const Number* alpha_rows, int frame) {
    const Index tiles = target_.tiles, vectors = target_.vectors;
    const Number *const alpha_row = alpha_rows + frame * vectors, *const beta = beta_row_;
    const bool* const only_wildcards = target_.only_wildcards;
    const Vec reference = reference_;
    Vec *const shares = shares_ + frame % kLanes * pitch_, *next = shares + kFirstLabelColumn, blank{}, wildcard{};
    for (Index v = 0; v < tiles; ++v) blank += share_of(alpha_row[v], beta[v], reference);
    for (Index v = tiles; v < vectors; ++v) {
      const Vec share = share_of(alpha_row[v], beta[v], reference);
      if (only_wildcards[v]) wildcard += share;
      else *next++ = share;
    }
    shares[kBlankColumn] = blank, shares[kWildcardColumn] = wildcard;
  }

  // Each frame is divided by its own sum, which is given. What is left of the floor in a masked class goes.
  Vec add_by_column(Vec* columns) const {
    const Index pitch = pitch_, count = target_.columns;
    const Vec* shares = shares_;
    const auto in_frame = [&](int i) CTCFAST_INLINE_LAMBDA { return shares[i * pitch]; };
    for (Index k = 0; k < kFirstLabelColumn; ++k, ++shares) {
      Vec sum{};
      transpose(in_frame, [&](int, Vec lane) CTCFAST_INLINE_LAMBDA { sum += lane; });
      columns[k] = sum;
    }
    std::fill(columns + kFirstLabelColumn, columns + count, Vec{});
    for (Index v = target_.tiles; v < target_.vectors; ++v) {
      if (target_.only_wildcards[v]) continue;
      const std::int32_t* const column_at = target_.column_at + v * kLanes;
      transpose(in_frame, [&](int i, Vec cell) CTCFAST_INLINE_LAMBDA { columns[column_at[i]] += cell; });
      ++shares;
    }
    Vec sum{};
    for (Index k = 0; k < count; ++k) sum += columns[k];
    const Vec inverse = sum > 0 ? 1 / sum : Vec{}, negligible = sum * 0x1p-70;
    for (Index k = 0; k < count; ++k) columns[k] = columns[k] > negligible ? columns[k] * inverse : Vec{};
    return sum;
  }

  // Fills one strip of both tables. The wildcard's posterior goes to the others, in proportion to their probabilities.
  void find_terms(const FrameSums& sums, const Vec* posteriors, Vec* terms, Vec* exponentials) const {
    const Real factor = grad_.factor;
    for (Index k = 0; k < target_.columns; ++k) terms[k * kStrips] = posteriors[k] * -factor;
    Vec weight = std::exchange(terms[kWildcardColumn * kStrips], Vec{}) / max(sums.sum_of_others, broadcast(1));
    if (grad_.has_softmax) {
      const Denominators all = sums.of_all();
      const Vec scale = factor / all.sum;
      weight += exp(sums.highest_other - all.highest) * scale;
      terms[kBlankColumn * kStrips] += exp(sums.blank - all.highest) * scale;
    }
    exponentials[0] = finite(sums.highest_other), exponentials[kStrips] = weight;
  }

  const Job& job_;
  const Item& item_;
  const Gradient& grad_;
  const GraphTarget& target_;
  GraphLattice<kBeta, Number> beta_;
  Number* const beta_row_;
  const Index pitch_;
  Vec* const shares_;  // (frames of a strip, pitch)
  Vec* const terms_;   // a table of one block
  const Arena& arena_;
  long double outside_ = 0;
  Vec reference_{};
};

// Whether the whole lattice is small enough to keep, and no frame can raise a cell too far.
inline bool suits_floored(const Job& job, const GraphTarget& target) {
  const Graph& graph = target.graph;
  const double from_scores = std::max(graph.highest_score, 0.) * 1.4426950408889634;
  const double from_sums = std::log2(double(graph.links + 1) * graph.cells);
  return target.frames > 0 && target.frames * target.vectors * kLanes <= Floored::kMostCells &&
         from_sums + from_scores + most_delay_bits(job, target.frames) <= Floored::kMostGrowth;
}

// Whether that type was enough. If not, nothing has been written. Only beta can tell, so it is swept for a loss too.
inline bool sweep_floored(const Job& job, const Item& item, const Gradient& grad, const GraphTarget& target,
                          Workspace workspace, double& loss) {
  Arena arena(workspace);
  GraphLoss<Floored> steps(job, item, grad, target, arena);
  const Index vectors = target.vectors, pitch = kStrips * target.columns;
  Vec* const posteriors = arena.take<Vec>(target.blocks * pitch);
  const Floored* const start = start_row<Floored>(target, arena);
  Floored* const rows = arena.take<Floored>((target.frames + 1) * vectors);
  std::copy(start, start + vectors, rows);
  for (Index block = 0; block < target.blocks; ++block) {
    steps.read(block);
    steps.alpha.advance(rows + block * kBlock * vectors, vectors);
  }
  loss = steps.settle(rows + target.frames * vectors);
  if (std::isnan(loss)) return true;

  for (Index block = target.blocks - 1; block >= 0; --block) {
    throw_if_stopped(job);
    steps.emissions.read(block);
    const Real least_sum = steps.find_posteriors(rows + (block * kBlock + 1) * vectors, posteriors + block * pitch);
    if (!(least_sum >= Floored::kLeastSum)) return false;
  }
  for (Index block = 0; grad.matrix.data && std::isfinite(loss) && block < target.blocks; ++block) {
    throw_if_stopped(job);
    steps.emissions.read(block);
    steps.write_grad(posteriors + block * pitch);
  }
  return true;
}

// Any graph and any scores, in bounded memory.
inline double sweep_scaled(const Job& job, const Item& item, const Gradient& grad, const GraphTarget& target,
                           Workspace workspace) {
  Arena arena(workspace);
  GraphLoss<Scaled> steps(job, item, grad, target, arena);
  const GraphSweep<Scaled> sweep{job, target, steps.emissions, steps.alpha, start_row<Scaled>(target, arena)};
  Checkpoints checkpoints(sweep, {0, target.blocks}, sweep.all(), grad.matrix.data, arena);
  checkpoints.record([&](Index block) { steps.read(block); });
  const double loss = steps.settle(sweep.row);
  if (!grad.matrix.data || !std::isfinite(loss)) return loss;

  Scaled* const rows = arena.take<Scaled>((min(kBlock, target.frames) + 1) * target.vectors);
  Vec* const posteriors = arena.take<Vec>(kStrips * target.columns);
  auto visit = [&](Index, Span all) {
    sweep.replay(rows);
    steps.find_posteriors(rows + target.vectors, posteriors);
    steps.write_grad(posteriors);
    return all;
  };
  checkpoints.unwind(sweep.all(), visit);
  return loss;
}

inline Status graph_loss(const Job& job, const Item& given, const Gradient& asked, double& loss) {
  Item item = given;
  loss = INFINITY;
  if (item.frames >= item.min_frames) {
    const Gradient grad = gradient_for(job, item, asked, thread_workspace());
    Arena arena(thread_workspace());
    if ((job.use_softmax || grad.has_softmax) && !item.graph->has_wildcard) {
      double* const table = arena.take<double>(table_size(item.frames, 2));
      throw_unless_done(job.own->find_denominators(job, item, table, arena.rest()));
      item.denominators = table;
    }
    const GraphTarget target(job, item, arena);
    if (!suits_floored(job, target) || !sweep_floored(job, item, grad, target, arena.rest(), loss))
      loss = sweep_scaled(job, item, grad, target, arena.rest());
  }
  complete_grad(job, item, asked, loss, thread_workspace());
  return kDone;
}

}  // namespace ctcfast::CTCFAST_BUILD
