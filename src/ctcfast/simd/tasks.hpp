// Two halves of one item, on two threads where one is idle.
#pragma once

#include <exception>

#include "_runtime/handover.hpp"
#include "vector.hpp"

namespace ctcfast::CTCFAST_BUILD {

template <class First, class Second>
void run_both(Handover& handover, First first, Second second) {
  std::exception_ptr errors[2];
  const auto guarded = [&](auto& half, int index) noexcept {
    try {
      half();
    } catch (...) {
      errors[index] = std::current_exception();
    }
  };
  auto as_helper = [&] {
    [[maybe_unused]] const FlushDenormals flush;
    guarded(second, 1);
    finish_streaming();
  };
  handover.offer(as_helper);
  guarded(first, 0);
  if (handover.take_back()) guarded(second, 1);
  for (const auto& error : errors)
    if (error) std::rethrow_exception(error);
}

}  // namespace ctcfast::CTCFAST_BUILD
