// The entry points of one build: an instruction set and a precision.
#include "best_path.hpp"
#include "candidates.hpp"
#include "greedy_path.hpp"
#include "live_classes.hpp"
#include "log_softmax.hpp"
#include "loss.hpp"
#include "monotonic_path.hpp"
#include "short_items.hpp"
#include "text_path.hpp"

#if CTCFAST_BITS == 64
#include "graph/best_path.hpp"
#include "graph/loss.hpp"
#include "prefixes/continuations.hpp"
#include "prefixes/edits.hpp"
#endif

namespace ctcfast::CTCFAST_BUILD {

// Runs a kernel with denormals flushed, and turns what it throws into a status.
template <auto kKernel, class... Arguments>
Status guarded(const Job& job, Arguments... arguments) try {
  [[maybe_unused]] const FlushDenormals flush;
  throw_if_stopped(job);
  const Status status = kKernel(job, arguments...);
  finish_streaming();
  return status;
} catch (const std::bad_alloc&) {
  return kOutOfMemory;
} catch (Stopped) {
  return kStopped;
}

constexpr Kernels list_kernels() {
  Kernels listed{};
  listed.loss = guarded<loss_and_grad>;
#if !CTCFAST_UNBIASED
  listed.short_losses = guarded<short_losses>;
  listed.find_denominators = guarded<find_denominators>;
  listed.write_mixed_block = guarded<write_mixed_block>;
  listed.mix_candidates = guarded<mix_candidates>;
  listed.score_path = guarded<score_path>;
  listed.log_softmax = guarded<log_softmax>;
  listed.greedy_path = guarded<greedy_path>;
  listed.live_classes = guarded<live_classes>;
#endif
#if CTCFAST_BITS == 64
  listed.find_path = guarded<find_path>;
  listed.monotonic_path = guarded<monotonic_path>;
  listed.text_path = guarded<text_path>;
  listed.graph_loss = guarded<graph_loss>;
  listed.find_graph_path = guarded<find_graph_path>;
  listed.tabulate = guarded<tabulate>;
  listed.extend_prefixes = guarded<extend_prefixes>;
  listed.score_prefixes = guarded<score_prefixes>;
  listed.score_edits = guarded<score_edits>;
#endif
  return listed;
}

extern const Kernels kernels = list_kernels();

}  // namespace ctcfast::CTCFAST_BUILD
