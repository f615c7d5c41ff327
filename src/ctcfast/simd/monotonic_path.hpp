// The best monotonic path of one item: each frame takes one token, and the next frame the same or the following one.
// That is the best path of CTC with no blank, so the lattice has one cell for each token, and a row of scores is
// already in its order. Scores are doubles, and ties fall as in best_path.hpp.
#pragma once

#include <cmath>

#include "checkpoints.hpp"

namespace ctcfast::CTCFAST_BUILD {

// The item's `length` counts its tokens. Sets `loss` to minus the path's score, or without one to infinity or NaN.
inline Status monotonic_path(const Job& job, const Item& item, const Path& path, double& loss) {
  const Index tokens = item.length, vectors = ceil_div(tokens, kLanes);
  loss = item.frames < tokens || (item.frames && !tokens) ? INFINITY : 0;
  if (loss || !item.frames) return kDone;

  Arena arena(thread_workspace());
  // Each row starts with a cell before the first token, from which only the first frame can come.
  Real* before = arena.filled(tokens + kLanes + 1, -kInfinity) + 1;
  Real* after = arena.filled(tokens + kLanes + 1, -kInfinity) + 1;
  std::uint8_t* const moves = arena.take<std::uint8_t>(item.frames * vectors);  // a bit for each lane
  Mask is_valid = Vec{} == Vec{};
  before[-1] = 0;
  with_rows(item.logits, tokens, [&](auto rows) {
    std::uint8_t* move = moves;
    for (Index frame = 0; frame < item.frames; ++frame) {
      throw_if_stopped(job);
      rows.for_each_vector([&](Index first) CTCFAST_INLINE_LAMBDA {
        const Vec scores = rows.read(frame, first);
        const Vec staying = load<Real>(before + first), moving = load<Real>(before + first - 1);
        store<Real>(after + first, max(staying, moving) + scores);
        *move++ = lane_bits(moving > staying);
        is_valid &= scores < kInfinity;
      });
      before[-1] = -kInfinity;
      std::swap(before, after);
    }
  });
  loss = any(~is_valid) ? NAN : -before[tokens - 1];
  if (!(loss < INFINITY)) return kDone;

  for (Index frame = item.frames - 1, token = tokens - 1; frame >= 0; --frame) {
    path.classes[frame] = token;
    const Index vector = token / kLanes, first = min(vector * kLanes, max(tokens - kLanes, 0));
    token -= moves[frame * vectors + vector] >> (token - first) & 1;
  }
  return kDone;
}

}  // namespace ctcfast::CTCFAST_BUILD
