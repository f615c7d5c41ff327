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
  std::atomic<Index> turns_taken{0}, frames_done{0};

  // Each thread of a team calls this on the same task, and searches items while any are left.
  static void take_turns(void* shared) noexcept {
    Task& task = *static_cast<Task*>(shared);
    for (std::size_t turn = task.turns_taken++; turn < task.order.size(); turn = task.turns_taken++)
      task.outcomes[task.order[turn]] = task.run(task.items[task.order[turn]]);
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
  } catch (const std::exception&) {  // bad_alloc, or a vector's length_error
    return {kNoMemory, 0, {}, {}};
  }

  Outcome search(const Item& item, Beam& beam) {
    constexpr Index kReport = 256;
    Index done = 0;
    beam.read(*kernels, *job, item, [&] {
      if (++done % kReport == 0) frames_done += kReport;
    });
    frames_done += done % kReport;
    return {kNoFault, 0, std::exchange(beam.settled(), {}), beam.results(unfinished)};
  }
};

}  // namespace ctcfast::search
