// The few classes of each frame that are worth a search's time.
#pragma once

#include <cmath>

#include "softmax.hpp"

namespace ctcfast::CTCFAST_BUILD {

// Lists the classes of one frame that score `lowest` or more, and gives the end of the list.
template <class Rows>
std::int32_t* list_classes(const Rows& rows, Index classes, Index frame, Real lowest, std::int32_t* list) {
  // A bit for each of 64 classes at a time. Most frames then take one turn of the inner loop, which is predictable.
  for (Index begin = 0; begin < classes; begin += 64) {
    const Index count = min(classes - begin, 64);
    std::uint64_t live = 0;
    for (Index at = 0; at < count; at += kLanes) {
      const Index first = min(begin + at, rows.last_vector());  // the last two vectors of a row may overlap
      live |= std::uint64_t(lane_bits(rows.read(frame, first) >= lowest) >> (begin + at - first)) << at;
    }
    for (live &= ~std::uint64_t(0) >> (64 - count); live; live &= live - 1)
      *list++ = std::int32_t(begin + __builtin_ctzll(live));
  }
  return list;
}

// Describes an item of at most kBlock frames.
inline Status live_classes(const Job& job, const Item& item, double margin, LiveClasses& out) {
  Arena arena(thread_workspace());
  Softmax softmax(job, item, arena);
  std::int32_t* list = out.classes;
  with_own_rows(item.logits, job.classes, [&](const auto rows) {
    for_each_strip({0, item.frames}, [&](int, Span strip) {
      const Denominators denominators = softmax.denominators(strip);
      for (int i = 0; i < strip.size(); ++i) {
        const Index frame = strip.begin + i;
        const Real highest = denominators.highest[i];
        list = list_classes(rows, job.classes, frame, Real(highest - margin), list);
        out.frames[frame] = {highest, denominators.sum[i], list - out.classes};
      }
    });
  });
  return kDone;
}

}  // namespace ctcfast::CTCFAST_BUILD
