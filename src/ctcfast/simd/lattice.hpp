// The CTC recursion, over any number type with + and *.
#pragma once

#include "emissions.hpp"

namespace ctcfast::CTCFAST_BUILD {

enum Direction { kAlpha, kBeta };

// A tile's cells at one frame: each lane holds a label and the blank before it.
template <class Number>
struct Cells {
  Number blank, label;

  static Cells zero() { return {Number::zero(), Number::zero()}; }
};

template <class Number>
CTCFAST_INLINE Number select(Mask mask, const Number& a, const Number& b) {
  return Number::rearranged([&](Vec a, Vec b) CTCFAST_INLINE_LAMBDA { return select(mask, a, b); }, a, b);
}

// Each lane's neighbour below, or above; the lane at the end takes it from the adjacent tile.
template <class Number>
CTCFAST_INLINE Number previous(const Number& tile, const Number& tile_below) {
  return Number::rearranged(window<kLanes - 1>, tile_below, tile);
}
template <class Number>
CTCFAST_INLINE Number next(const Number& tile, const Number& tile_above) {
  return Number::rearranged(window<1>, tile, tile_above);
}

template <class Number>
CTCFAST_INLINE Number plus_entry(Number staying, Number entering) {
  return staying + entering;
}

// How a tile's positions join: pass(x) hands x on to the next position in the sweep's direction, and gives what the one
// before handed on. `edge` carries that from tile to tile.
template <Direction kDirection, class Number>
struct AlongLanes {
  Number edge;

  CTCFAST_INLINE Number pass(Number tile) {
    const Number adjacent = edge;
    edge = tile;
    return kDirection == kAlpha ? previous(tile, adjacent) : next(tile, adjacent);
  }
  static CTCFAST_INLINE Number enter(Number staying, Number entering, Unweighted) {
    return plus_entry(staying, entering);
  }
  static CTCFAST_INLINE Number enter(Number staying, Number entering, Number weight) {
    return plus_weighted(staying, entering, weight);
  }
};

// Takes alpha over one frame. `enter` is an addition, with the delay penalty's weight on its second term.
template <class Number, class Links, class Emission, class Weight = Unweighted>
CTCFAST_INLINE void advance(Cells<Number>& alpha, Links& links, Mask repeat, Emission p_blank, Emission p_label,
                            Weight weight = {}) {
  const Number entering = alpha.blank + links.pass(alpha.label);
  alpha.label = links.enter(alpha.label, select(repeat, alpha.blank, entering), weight) * p_label;
  alpha.blank = entering * p_blank;
}

// Takes beta back over one frame: the transpose of `advance`.
template <class Number, class Links, class Weight = Unweighted>
CTCFAST_INLINE void retreat(Cells<Number>& beta, Links& links, Mask repeat, Number p_blank, Number p_label,
                            Weight weight = {}) {
  const Number blank = beta.blank * p_blank, label = beta.label * p_label;
  beta.blank = links.enter(blank, label, weight);
  beta.label = label + links.pass(select(repeat, blank, beta.blank));
}

// The n-th of a span's members in the order in which a sweep takes them.
template <Direction kDirection>
constexpr Index nth(Span span, Index n) {
  return kDirection == kAlpha ? span.begin + n : span.end - 1 - n;
}

// Some tiles, and those that a sweep can get to from them in so many blocks. It gains at most one position a frame.
template <Direction kDirection>
constexpr Span reached_from(Span tiles, Index blocks) {
  const Index reach = blocks * kStrips;
  return kDirection == kAlpha ? Span{tiles.begin, tiles.end + reach} : Span{tiles.begin - reach, tiles.end};
}

// Some tiles, and those from which a sweep can get to them in so many blocks.
template <Direction kDirection>
constexpr Span leading_to(Span tiles, Index blocks) {
  return reached_from<kDirection == kAlpha ? kBeta : kAlpha>(tiles, blocks);
}

// Tiles that go through a block together, held in registers. One alone would wait on its own latency.
template <class Number>
constexpr int kGroupOf = (kVectorBytes == 64 ? 6 : 4) * sizeof(Vec) / sizeof(Number);

// A row of tiles on its way through a block's frames, a group at a time. Cells outside `tiles` count as zero.
//   shared[frame]       is what all the tiles use at that frame
//   spread(tile, slot)  gives a tile's own emissions; `slot` is its place in its group
//   step(tile, frame, cells, links, repeats[tile], shared[frame], own emissions)  takes a tile over one frame
template <Direction kDirection, class Number, class Flags, class Shared, class Spread, class Step>
struct TileSweep {
  Cells<Number>* const row;
  const Flags* const repeats;
  Shared& shared;
  Spread& spread;
  const Step step;
  Number* const edges;  // by frame: what one group hands on to the next

  template <int kSize>
  class Group {
   public:
    CTCFAST_INLINE Group(const TileSweep& sweep, Span tiles, Index done)
        : sweep_(sweep), first_(nth<kDirection>(tiles, done)) {
      unroll<kSize>([&](int slot) CTCFAST_INLINE_LAMBDA { own_[slot] = sweep.spread(tile(slot), slot); });
      unroll<kSize>([&](int slot) CTCFAST_INLINE_LAMBDA {
        cells_[slot] = sweep.row[tile(slot)];
        repeat_[slot] = sweep.repeats[tile(slot)];
      });
    }

    CTCFAST_INLINE void step(Index n, Index frames) {
      const Index frame = nth<kDirection>({0, frames}, n);
      auto&& at_frame = sweep_.shared[frame];
      AlongLanes<kDirection, Number> links{sweep_.edges[frame]};
      unroll<kSize>([&](int slot) CTCFAST_INLINE_LAMBDA {
        sweep_.step(tile(slot), frame, cells_[slot], links, repeat_[slot], at_frame, own_[slot]);
      });
      sweep_.edges[frame] = links.edge;
    }

    CTCFAST_INLINE void finish() {
      unroll<kSize>([&](int slot) CTCFAST_INLINE_LAMBDA {
        sweep_.row[tile(slot)] = {normalised(cells_[slot].blank), normalised(cells_[slot].label)};
      });
    }

   private:
    CTCFAST_INLINE Index tile(int slot) const { return kDirection == kAlpha ? first_ + slot : first_ - slot; }

    const TileSweep& sweep_;
    const Index first_;
    std::invoke_result_t<Spread, Index, int> own_[kSize];
    Cells<Number> cells_[kSize];
    Flags repeat_[kSize];
  };
};

// A sweep's edges last until the end of the statement that makes it.
template <class Number>
struct Edges {
  Number by_frame[kBlock];

  CTCFAST_INLINE Edges() {
    unroll<kBlock>([&](int frame) CTCFAST_INLINE_LAMBDA { by_frame[frame] = Number::zero(); });
  }
};

template <Direction kDirection, class Number, class Flags, class Shared, class Spread, class Step>
CTCFAST_INLINE auto tile_sweep(Cells<Number>* row, const Flags* repeats, Shared& shared, Spread& spread,
                               const Step& step, Edges<Number>&& edges = {}) {
  return TileSweep<kDirection, Number, Flags, Shared, Spread, Step>{row, repeats, shared, spread, step, edges.by_frame};
}

// Runs some sweeps side by side, so that each works while another waits.
template <int kGroup, class... Sweeps>
CTCFAST_INLINE void sweep_tiles(Span tiles, Index frames, const Sweeps&... sweeps) {
  const auto run = [frames](auto&&... groups) CTCFAST_INLINE_LAMBDA {
    for (Index n = 0; n < frames; ++n) (groups.step(n, frames), ...);
    (groups.finish(), ...);
  };
  for (Index done = 0, size; done < tiles.size(); done += size) {
    const Index left = tiles.size() - done;
    size = kGroup < left && left < 2 * kGroup ? left / 2 : min(left, kGroup);
    unroll<kGroup>([&](auto i) CTCFAST_INLINE_LAMBDA {
      if (size == i + 1) run(typename Sweeps::template Group<decltype(i)::value + 1>(sweeps, tiles, done)...);
    });
  }
}

// Takes a row of tiles through the current block of `emissions`.
//   spread(tile, slot)         gives the emissions of a tile's labels, by frame
//   visit(tile, frame, cells)  sees alpha with that frame's emission, or beta without it
template <Direction kDirection, class Number, class Emission, class Spread, class Visit>
CTCFAST_INLINE void sweep_block(Cells<Number>* row, Span tiles, const Target& target,
                                const Emissions<Emission>& emissions, Spread spread, Visit visit) {
  const Index frames = emissions.frames().size();
  const typename EmissionBlock<Emission>::Blank blanks(emissions.block());
  const auto sweep = [&](const auto& weights) CTCFAST_INLINE_LAMBDA {
    const auto step = [&](Index tile, Index frame, Cells<Number>& cells, auto& links, const Mask& repeat,
                          const Emission& p_blank, const auto& p_label) CTCFAST_INLINE_LAMBDA {
      if constexpr (kDirection == kAlpha) advance(cells, links, repeat, p_blank, p_label[frame], weights[frame]);
      visit(tile, frame, cells);
      if constexpr (kDirection == kBeta) retreat(cells, links, repeat, p_blank, p_label[frame], weights[frame]);
    };
    sweep_tiles<kGroupOf<Number>>(tiles, frames, tile_sweep<kDirection>(row, target.repeats, blanks, spread, step));
  };
  if constexpr (std::is_same_v<Number, Scaled>)
    if (emissions.delay()) return sweep(*emissions.delay());
  sweep(NoDelay());
}

// Calls body(spread), for a sweep of `Number`s that has no further use for the emissions.
template <class Number, class Emission, class Body>
CTCFAST_INLINE void with_spread(const EmissionBlock<Emission>& block, Body body) {
  if (block.layout.as_rows()) return body([&](Index tile, int) { return block.lookup(tile); });
  Emission by_frame[kGroupOf<Number>][kBlock];
  body([&](Index tile, int slot) { return block.spread(tile, by_frame[slot]), by_frame[slot]; });
}

// `sweep_block` for such a sweep.
template <Direction kDirection, class Number, class Emission, class Visit>
CTCFAST_INLINE void sweep_block(Cells<Number>* row, Span tiles, const Target& target,
                                const Emissions<Emission>& emissions, Visit visit) {
  with_spread<Number>(emissions.block(), [&](auto spread) CTCFAST_INLINE_LAMBDA {
    sweep_block<kDirection>(row, tiles, target, emissions, spread, visit);
  });
}

// The same for a sweep that only wants the row at the end of the block.
template <Direction kDirection, class Number>
void sweep_block(Cells<Number>* row, Span tiles, const Target& target, const Emissions<Number>& emissions) {
  const Prefetcher ahead = emissions.prefetcher(kDirection == kAlpha ? 1 : -1, tiles);
  const auto prefetch = [ahead](Index tile, Index frame, const auto&) CTCFAST_INLINE_LAMBDA { ahead(tile, frame); };
  sweep_block<kDirection>(row, tiles, target, emissions, prefetch);
}

// Alpha before the first frame, or beta after the last.
template <Direction kDirection, class Number>
void start_row(Cells<Number>* row, const Target& target) {
  std::fill_n(row, target.tiles, Cells<Number>::zero());
  const auto open = [&](Number Cells<Number>::*state, Index position) {
    Mask lane{};
    lane[position % kLanes] = -1;
    row[position / kLanes].*state = select(lane, Number::one(), Number::zero());
  };
  open(&Cells<Number>::blank, kDirection == kAlpha ? 0 : target.length);
  if (kDirection == kBeta && target.length) open(&Cells<Number>::label, target.length - 1);
}

}  // namespace ctcfast::CTCFAST_BUILD
