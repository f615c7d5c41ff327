// Runs the search over the items of a batch, on any number of threads. Nothing here throws.
#pragma once

#include <atomic>

#include "beam.hpp"
#include "foreign_model.hpp"

namespace ctcfast::search {

enum Fault { kNoFault, kBadFrame, kNoMemory, kModelFailed };

struct Outcome {
  Fault fault = kNoFault;
  Index frame = 0;  // the bad one
  std::vector<Token> settled;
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
  std::atomic<Index> turns_taken{0}, frames_done{0};

  // Feeds a chunk to a beam that goes on afterwards.
  Outcome run_chunk(const Item& chunk, Beam& beam, bool unfinished) noexcept {
    return guarded([&] { return search(chunk, beam, unfinished); });
  }

  // Each thread of a team calls this on the same task, and searches items while any are left.
  static void take_turns(void* shared) noexcept {
    Task& task = *static_cast<Task*>(shared);
    for (std::size_t turn = task.turns_taken++; turn < task.order.size(); turn = task.turns_taken++)
      task.outcomes[task.order[turn]] = task.run_whole(task.items[task.order[turn]]);
  }

 private:
  Outcome run_whole(const Item& item) noexcept {
    return guarded([&] {
      Beam beam(*settings, wanted);
      Outcome outcome = search(item, beam, false);
      if (!outcome.results.empty()) return outcome;
      // Scores of -infinity have blocked each of the ways to a match that the search kept.
      Beam wider(Settings{settings->scorer, std::max<std::size_t>(settings->width, 1024), INFINITY},
                 std::min(wanted, settings->width));
      frames_done -= item.frames;
      return search(item, wider, false);
    });
  }

  Outcome search(const Item& item, Beam& beam, bool unfinished) {
    constexpr Index kReport = 256;
    Index done = 0;
    beam.read(*kernels, *job, item, [&] {
      if (++done % kReport == 0) frames_done += kReport;
    });
    frames_done += done % kReport;
    return {kNoFault, 0, std::exchange(beam.settled(), {}), beam.results(unfinished)};
  }

  template <class Body>
  static Outcome guarded(Body body) noexcept try {
    return body();
  } catch (BadFrame bad) {
    return {kBadFrame, bad.frame, {}, {}};
  } catch (ModelFailed) {
    return {kModelFailed, 0, {}, {}};
  } catch (const std::exception&) {  // bad_alloc, or a vector's length_error
    return {kNoMemory, 0, {}, {}};
  }
};

}  // namespace ctcfast::search
