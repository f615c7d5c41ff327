// Runs the search over the items of a batch, on any number of threads. Nothing here throws.
#pragma once

#include <atomic>
#include <chrono>

#include "beam.hpp"
#include "foreign_model.hpp"

namespace ctcfast::search {

enum Fault { kNoFault, kBadFrame, kNoMemory, kModelFailed, kInterrupted };

// Lets the caller's thread take signals while it searches. Handing the search to another thread would cost a sixth of a
// short call.
class Watch {
 public:
  struct Interrupted {};

  bool (*is_interrupted)(void* owner) = nullptr;  // null if nobody waits for signals
  void* owner = nullptr;

  // Asking takes the GIL, so it is done seldom. The clock is read once for so much work, in hypotheses and frames.
  void count(std::size_t work) {
    if (!is_interrupted || (work_ += work) < kWorkToAReading) return;
    work_ = 0;
    if (Clock::now() - asked_ < std::chrono::milliseconds(50)) return;
    if (is_interrupted(owner)) throw Interrupted();
    asked_ = Clock::now();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::size_t kWorkToAReading = 1 << 12;

  std::size_t work_ = 0;
  Clock::time_point asked_ = Clock::now();
};

struct Outcome {
  Fault fault = kNoFault;
  Index frame = 0;  // the bad one
  std::vector<Emission> settled;
  std::vector<Result> results;
};

struct Task {
  const Settings* settings;
  const Kernels* kernels;
  Job* job;
  std::size_t wanted;
  const Item* items;
  std::vector<Index> order;       // of the items, longest first
  std::vector<Outcome> outcomes;  // by item
  Beam* stream = nullptr;         // if set, the one item is a chunk for this beam, which goes on afterwards
  bool unfinished = false;        // whether more chunks may follow
  Watch watch;                    // for one thread only
  std::atomic<Index> turns_taken{0}, frames_done{0};

  // Each thread of a team calls this on the same task, and searches items while any are left.
  static void take_turns(void* shared) noexcept {
    Task& task = *static_cast<Task*>(shared);
    for (std::size_t turn = task.turns_taken++; turn < task.order.size(); turn = task.turns_taken++) {
      Outcome& outcome = task.outcomes[task.order[turn]] = task.run(task.items[task.order[turn]]);
      if (outcome.fault == kInterrupted) return;
    }
  }

 private:
  Outcome run(const Item& item) noexcept try {
    if (stream) return search(item, *stream);
    Beam beam(*settings, wanted);
    Outcome outcome = search(item, beam);
    if (!outcome.results.empty()) return outcome;
    // Scores of -infinity have blocked each of the ways to a match that the search kept.
    Beam wider(Settings{settings->scorer, std::max<std::size_t>(settings->width, 1024), INFINITY},
               std::min(wanted, settings->width));
    frames_done -= item.frames;
    return search(item, wider);
  } catch (BadFrame bad) {
    return {kBadFrame, bad.frame, {}, {}};
  } catch (ModelFailed) {
    return {kModelFailed, 0, {}, {}};
  } catch (Watch::Interrupted) {
    return {kInterrupted, 0, {}, {}};
  } catch (const std::exception&) {  // bad_alloc, or a vector's length_error
    return {kNoMemory, 0, {}, {}};
  }

  Outcome search(const Item& item, Beam& beam) {
    constexpr Index kReport = 256;
    Index done = 0;
    beam.read(*kernels, *job, item, [&] {
      if (++done % kReport == 0) frames_done += kReport;
      watch.count(1 + beam.size() + job->classes / 32);
    });
    frames_done += done % kReport;
    return {kNoFault, 0, std::exchange(beam.settled(), {}), beam.results(unfinished)};
  }
};

}  // namespace ctcfast::search
