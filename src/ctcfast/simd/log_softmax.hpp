// Log-probabilities of whole rows.
#pragma once

#include <cmath>

#include "softmax.hpp"

namespace ctcfast::CTCFAST_BUILD {

// Writes the log-softmax of item.logits to `result`, which has the same dtype and adjacent classes.
inline Status log_softmax(const Job& job, const Item& item, const Matrix& result) {
  Arena arena(thread_workspace());
  Softmax softmax(job, item, arena);
  with_own_rows(item.logits, job.classes, [&](const auto logits) {
    const decltype(logits) out(result, job.classes);
    for_each_strip({0, item.frames}, [&](int, Span strip) {
      throw_if_stopped(job);
      const Denominators denominators = softmax.denominators(strip);
      for (int i = 0; i < strip.size(); ++i) {
        const Index frame = strip.begin + i;
        const Real highest = denominators.highest[i], log_sum = std::log(denominators.sum[i]);
        // In this order, a large offset common to the row cancels before it can absorb the logarithm.
        out.for_each_vector([&](Index c) { out.write(frame, c, (logits.read(frame, c) - highest) - log_sum); });
      }
    });
  });
  return kDone;
}

}  // namespace ctcfast::CTCFAST_BUILD
