// The entry point of one build: an instruction set and a precision.
#include "best_path.hpp"
#include "log_softmax.hpp"
#include "loss.hpp"

namespace ctcfast::CTCFAST_BUILD {
namespace {

void fill_grad(const Job& job, const Item& item, Span frames, Real value) {
  with_rows(item.grad, job.classes, [&](auto grad) {
    for (Index frame = frames.begin; frame < frames.end; ++frame)
      grad.write_row(frame, job.bypass_cache, [=](Index) { return broadcast(value); });
  });
}

bool has_gradient(const Item& item) { return item.factor != 0 && std::fabs(item.loss) < INFINITY; }

// Writes what the posteriors don't: padded frames, and all of an item that has no gradient.
void finish_grad(const Job& job, const Item& item) {
  const bool spoilt = item.factor != 0 && std::isnan(item.loss);
  if (!has_gradient(item)) fill_grad(job, item, {0, item.frames}, spoilt ? NAN : 0);
  fill_grad(job, item, {item.frames, item.padded_frames}, 0);
}

}  // namespace

Status run(Task task, const Job& job, Item& item) noexcept try {
  [[maybe_unused]] const FlushDenormals flush;
  throw_if_stopped(job);
  switch (task) {
    case kForward:
      if (const Status status = forward(job, item); status != kDone) {
        if (!item.state) return status;
        State::leave_out(item);
        return status == kPosteriorsNeedDouble ? kDone : status;
      }
      if (item.grad.data) finish_grad(job, item);
      break;
    case kWriteGrad:
      if (has_gradient(item) && State::is_left_out(item)) return kNeedsDouble;
      if (has_gradient(item)) write_grad(job, item);
      finish_grad(job, item);
      break;
    case kLogSoftmax:
      log_softmax(job, item);
      break;
    case kFindBestPath:
      if constexpr (kSingle) return kNeedsDouble;
      else find_best_path(job, item);
      break;
    case kScorePath:
      score_path(job, item);
      break;
  }
  finish_streaming();
  return kDone;
} catch (const std::bad_alloc&) {
  return kOutOfMemory;
} catch (Stopped) {
  return kStopped;
}

}  // namespace ctcfast::CTCFAST_BUILD
