// How the thread that owns an item passes work to one that has run out of items.
//
// OpenMP's tasks would do, but with them LLVM's runtime crashes once a thread that has led a team exits.
#pragma once

#include <thread>

#include "pace.hpp"

namespace ctcfast {

class Handover {
 public:
  // `work` has to live until `take_back` returns.
  template <class Work>
  void offer(Work& work) {
    work_ = &work;
    run_ = [](void* work) { (*static_cast<Work*>(work))(); };
    set(kOffered);
  }

  // Whether the work is still the owner's to do. If not, waits until the helper has done it.
  bool take_back() {
    if (change(kOffered, kNothing)) return true;
    const double start = busy_nanoseconds();
    while (state() == kTaken) std::this_thread::yield();
    waited_ += busy_nanoseconds() - start;
    return false;
  }

  void close() { set(kClosed); }

  // The processor time that the owner has spent waiting.
  double waited() const { return waited_; }

  // Does the work on offer until the owner closes, and gives the processor time that it took, or -1 for none.
  double help() {
    double worked = -1;
    for (; state() != kClosed; std::this_thread::yield()) {
      if (state() != kOffered || !change(kOffered, kTaken)) continue;
      const double start = busy_nanoseconds();
      run_(work_);
      worked = std::max(worked, 0.0) + busy_nanoseconds() - start;
      set(kNothing);
    }
    return worked;
  }

 private:
  enum State { kNothing, kOffered, kTaken, kClosed };

  // A std::atomic member would keep a handover from being copied.
  State state() const { return State(__atomic_load_n(&state_, __ATOMIC_ACQUIRE)); }
  void set(State state) { __atomic_store_n(&state_, state, __ATOMIC_RELEASE); }
  bool change(int from, State to) {
    return __atomic_compare_exchange_n(&state_, &from, to, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
  }

  int state_ = kNothing;
  double waited_ = 0;
  void (*run_)(void*) = nullptr;
  void* work_ = nullptr;
};

}  // namespace ctcfast
