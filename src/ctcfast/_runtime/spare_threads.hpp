// GCC's OpenMP ends the process if the system refuses it a thread, as under a tight `ulimit -u` or `ulimit -v`.
// So before a thread leads a larger team than it has so far, it tries whether the system has the threads to spare.
#pragma once

#include <algorithm>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace ctcfast {

// Starts threads that all exist at once, and gives how many it could.
inline int count_spare_threads(int most) {
  std::vector<std::thread> threads;
  std::mutex gate;
  try {
    const std::lock_guard closed(gate);
    while (int(threads.size()) < most) threads.emplace_back([&gate] { const std::lock_guard passing(gate); });
  } catch (const std::exception&) {  // there are no more
  }
  for (std::thread& thread : threads) thread.join();
  return threads.size();
}

// It tries twice as many as it needs, since the system still counts a thread for a moment after it has been joined.
inline int possible_team_size(int wanted) {
  static thread_local int largest = 1;
  if (wanted > largest) largest += count_spare_threads(2 * (wanted - largest)) / 2;
  return std::min(wanted, largest);
}

}  // namespace ctcfast
