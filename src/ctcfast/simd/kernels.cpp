// The entry points of one build: an instruction set and a precision.
#include "best_path.hpp"
#include "greedy_path.hpp"
#include "live_classes.hpp"
#include "log_softmax.hpp"
#include "loss.hpp"
#include "monotonic_path.hpp"
#include "short_items.hpp"
#include "text_path.hpp"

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

#if CTCFAST_UNBIASED
extern const Kernels kernels{guarded<loss_and_grad>, {}, {}, {}, {}, {}, {}, {}, {}};
#else
constexpr auto kFindPath = kSingle ? nullptr : guarded<find_path, const Item&, const Path&, double&>;
constexpr auto kMonotonicPath = kSingle ? nullptr : guarded<monotonic_path, const Item&, const Path&, double&>;
constexpr auto kTextPath = kSingle ? nullptr : guarded<text_path, const Item&, const Script&>;
extern const Kernels kernels{guarded<loss_and_grad>, guarded<short_losses>, kFindPath, kMonotonicPath, kTextPath,
                             guarded<score_path>, guarded<log_softmax>, guarded<greedy_path>, guarded<live_classes>};
#endif

}  // namespace ctcfast::CTCFAST_BUILD
