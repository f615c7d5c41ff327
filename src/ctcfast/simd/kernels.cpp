// The entry points of one build: an instruction set and a precision.
#include "best_path.hpp"
#include "log_softmax.hpp"
#include "loss.hpp"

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

constexpr auto kFindPath = guarded<find_path, const Item&, const Path&, double&>;
extern const Kernels kernels{guarded<loss_and_grad>, kSingle ? nullptr : kFindPath, guarded<score_path>,
                             guarded<log_softmax>};

}  // namespace ctcfast::CTCFAST_BUILD
