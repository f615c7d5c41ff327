// Takes alpha forward and beta back over some tiles of one block, and stores both at every frame.
#pragma once

#include "plain_emissions.hpp"
#include "tilt.hpp"

namespace ctcfast::CTCFAST_BUILD {

// By frame.
template <class Number>
struct CrossedTile {
  Number p_label[kBlock];
  Cells<Number> alpha[kBlock], beta[kBlock];
};

// Calls body(spread), where both rows can share what that gives.
template <class Number, class Body>
CTCFAST_INLINE void with_shared_spread(EmissionBlock<Number> block, CrossedTile<Number>* stored, Span tiles,
                                       Body body) {
  if (block.layout.as_rows()) return body([&](Index tile, int) { return block.lookup(tile); });
  const auto spread = [=](Index tile, int) { return stored[tile - tiles.begin].p_label; };
  for (Index tile = tiles.begin; tile < tiles.end; ++tile) block.spread(tile, spread(tile, 0));
  body(spread);
}

// `stored` starts with the first of the tiles.
__attribute__((noinline)) inline void cross_scaled(const Target& target, const Emissions<Scaled>& emissions,
                                                   Cells<Scaled>* alpha, Cells<Scaled>* beta, Span tiles,
                                                   CrossedTile<Scaled>* stored, const Prefetcher prefetch) {
  with_shared_spread(emissions.block(), stored, tiles, [&](auto spread) {
    sweep_block<kAlpha>(alpha, tiles, target, emissions, spread,
                        [=](Index tile, Index frame, const Cells<Scaled>& alpha) CTCFAST_INLINE_LAMBDA {
                          stored[tile - tiles.begin].alpha[frame] = alpha;
                        });
    sweep_block<kBeta>(beta, tiles, target, emissions, spread,
                       [=](Index tile, Index frame, const Cells<Scaled>& beta) CTCFAST_INLINE_LAMBDA {
                         prefetch(tile, frame);
                         stored[tile - tiles.begin].beta[frame] = beta;
                       });
  });
}

// The same in plain numbers, in the units of a `Tilt`.
class PlainCrossing {
 public:
  PlainCrossing(const Target& target, const PlainEmissions& emissions, Real total_exponent, Arena& arena)
      : target_(target), emissions_(emissions), total_exponent_(total_exponent),
        alpha_(arena.take<Cells<Plain>>(target.tiles)), beta_(arena.take<Cells<Plain>>(target.tiles)) {}

  // Tells whether plain numbers had the range. If so, the row that is `wanted` has moved, and otherwise neither has.
  bool cross(Cells<Scaled>* alpha, Cells<Scaled>* beta, Direction wanted, Span tiles, CrossedTile<Plain>* stored,
             const Prefetcher& prefetch) {
    if (!emissions_.are_exact()) return false;
    if (tiles.end == target_.tiles) clear_past_end(alpha[tiles.end - 1]);
    if (!tilt_.fit(alpha, beta, tiles, total_exponent_)) return false;
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      alpha_[tile] = in_units(alpha[tile], tilt_.units(kAlpha, tile));
      beta_[tile] = in_units(beta[tile], tilt_.units(kBeta, tile));
    }
    sweep(tiles, stored, prefetch);
    if (has_overflowed(tiles)) return false;
    const auto [row, moved] = wanted == kAlpha ? std::pair(alpha, alpha_) : std::pair(beta, beta_);
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      const Vec units = tilt_.units(wanted, tile);
      row[tile] = {with_exponent(moved[tile].blank, units), with_exponent(moved[tile].label, units)};
    }
    return true;
  }

 private:
  // As `AlongLanes`, where `factor` turns a neighbour's unit into a position's own.
  template <Direction kDirection>
  struct BetweenUnits {
    AlongLanes<kDirection, Plain>& links;
    Vec factor;

    CTCFAST_INLINE Converted pass(Plain tile) { return {links.pass(tile).value, factor}; }
    static CTCFAST_INLINE Plain enter(Plain staying, Plain entering, Unweighted) {
      return plus_entry(staying, entering);
    }
  };

  static CTCFAST_INLINE Cells<Plain> in_units(const Cells<Scaled>& cells, Vec units) {
    return {{cells.blank.over(units)}, {cells.label.over(units)}};
  }

  // Alpha runs on into the lanes past the last blank, where it means nothing and may be the highest of all.
  void clear_past_end(Cells<Scaled>& alpha) const {
    const Real last = target_.length % kLanes;
    alpha.blank = select(lane_numbers() > last, Scaled::zero(), alpha.blank);
    alpha.label = select(lane_numbers() >= last, Scaled::zero(), alpha.label);
  }

  CTCFAST_INLINE void sweep(Span tiles, CrossedTile<Plain>* stored, const Prefetcher prefetch) {
    const EmissionBlock<Plain> block = emissions_.block();
    const EmissionBlock<Plain>::Blank blanks(block);
    const Vec factor = tilt_.factor();
    const auto forward = [=](Index tile, Index frame, Cells<Plain>& alpha, auto& links, Mask repeat, Plain p_blank,
                             const auto& p_label) CTCFAST_INLINE_LAMBDA {
      BetweenUnits<kAlpha> between{links, factor};
      advance(alpha, between, repeat, p_blank, p_label[frame]);
      stored[tile - tiles.begin].alpha[frame] = alpha;
    };
    const auto back = [=](Index tile, Index frame, Cells<Plain>& beta, auto& links, Mask repeat, Plain p_blank,
                          const auto& p_label) CTCFAST_INLINE_LAMBDA {
      BetweenUnits<kBeta> between{links, factor};
      prefetch(tile, frame);
      stored[tile - tiles.begin].beta[frame] = beta;
      retreat(beta, between, repeat, p_blank, p_label[frame]);
    };
    with_shared_spread(block, stored, tiles, [&](auto spread) CTCFAST_INLINE_LAMBDA {
      sweep_tiles<kGroupOf<Plain> / 2>(tiles, block.frames.size(),
                                       tile_sweep<kAlpha>(alpha_, target_.repeats, blanks, spread, forward),
                                       tile_sweep<kBeta>(beta_, target_.repeats, blanks, spread, back));
    });
  }

  // A cell that has overflowed stays infinite or NaN.
  bool has_overflowed(Span tiles) const {
    Vec sum{};
    for (Index tile = tiles.begin; tile < tiles.end; ++tile)
      for (const Cells<Plain>& cells : {alpha_[tile], beta_[tile]}) sum += cells.blank.value + cells.label.value;
    return any(~(sum < kInfinity));
  }

  const Target& target_;
  const PlainEmissions& emissions_;
  const Real total_exponent_;
  Cells<Plain>*const alpha_, *const beta_;
  Tilt tilt_;
};

}  // namespace ctcfast::CTCFAST_BUILD
