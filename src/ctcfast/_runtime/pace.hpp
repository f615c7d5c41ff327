// How many threads the machine can spare, going by what recent teams gained.
//
// A team waits for its slowest thread. If that shares a core with another process, the wait is one of the scheduler's
// time slices: milliseconds, for a call that one thread does in less. No result depends on the number of threads, so
// each team's gain or loss over one thread goes into a balance. In debt, teams are halved. The work that is done
// meanwhile pays the debt off slowly, so that trying a whole team again costs a few percent at most.
#pragma once

#include <time.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <climits>

namespace ctcfast {

inline double wall_nanoseconds() {
  return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

// The time for which this thread has had a processor.
inline double busy_nanoseconds() {
#ifdef _WIN32
  // Windows counts that in ticks of 16 ms. The wall clock still shows a thread that starts late, the usual stall.
  return wall_nanoseconds();
#else
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1e9 + time.tv_nsec;
#endif
}

// Calls that race may lose an entry, which does no harm.
class Pace {
 public:
  // The threads to use of those `wanted`, for work that would take one about this long.
  int allow(int wanted, double nanoseconds) {
    if (ceiling_ == kNoCeiling) return wanted;
    balance_ = std::min(0.0, balance_ + kRepayment * nanoseconds);
    if (balance_ >= 0) ceiling_ = kNoCeiling;
    return std::min(wanted, ceiling_.load());
  }

  void record(int threads, double gain) {
    if (gain > 0 && ceiling_ != kNoCeiling) return;  // it says nothing about a larger team
    balance_ = std::min(balance_ + std::max(gain, -kMostLoss), kMostCredit);
    if (balance_ < 0) ceiling_ = std::max(1, threads / 2);
  }

  void reset() { balance_ = kMostCredit, ceiling_ = kNoCeiling; }

 private:
  static constexpr int kNoCeiling = INT_MAX;
  static constexpr double kRepayment = 1.0 / 12;
  // One stall, however long, is forgiven: the process or its virtual machine may have been suspended.
  static constexpr double kMostLoss = 10e6, kMostCredit = 12e6;

  std::atomic<double> balance_{kMostCredit};
  std::atomic<int> ceiling_{kNoCeiling};
};

}  // namespace ctcfast
