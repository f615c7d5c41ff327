// Runs the search over the items of a batch, on threads. Nothing here throws.
#pragma once

#include <atomic>

#include "beam.hpp"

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
  std::atomic<Index> frames_done{0};

  // Feeds an item to a beam: to the one given, which can go on afterwards, or else to a new one.
  Outcome run(const Item& item, Beam* stream, bool unfinished) noexcept {
    Outcome outcome;
    try {
      const std::unique_ptr<Beam> own(stream ? nullptr : new Beam(*settings, wanted));
      Beam& beam = stream ? *stream : *own;
      constexpr Index kReport = 256;
      Index done = 0;
      beam.read(*kernels, *job, item, [&] {
        if (++done % kReport == 0) frames_done += kReport;
      });
      frames_done += done % kReport;
      outcome.results = beam.results(unfinished);
      outcome.settled.swap(beam.settled());
    } catch (BadFrame bad) {
      outcome.fault = kBadFrame;
      outcome.frame = bad.frame;
    } catch (const std::runtime_error&) {
      outcome.fault = kModelFailed;
    } catch (const std::exception&) {
      outcome.fault = kNoMemory;
    }
    return outcome;
  }

  // `order` lists the items, longest first.
  void run_all(const Item* items, const Index* order, Index count, int threads, Outcome* outcomes) noexcept {
    const auto run_one = [&](Index turn) { outcomes[order[turn]] = run(items[order[turn]], nullptr, false); };
    if (threads == 1) {  // with no call into OpenMP, which a forked child can't use
      for (Index turn = 0; turn < count; ++turn) run_one(turn);
      return;
    }
#pragma omp parallel for schedule(dynamic) num_threads(threads)
    for (Index turn = 0; turn < count; ++turn) run_one(turn);
  }
};

}  // namespace ctcfast::search
