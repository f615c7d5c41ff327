// Runs the search over the items of a batch, on threads. Nothing here throws.
#pragma once

#include <atomic>

#include "beam.hpp"
#include "foreign_model.hpp"
#include "simd/openmp.hpp"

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

  // Feeds a chunk to a beam that goes on afterwards.
  Outcome run_chunk(const Item& chunk, Beam& beam, bool unfinished) noexcept {
    return guarded([&] { return search(chunk, beam, unfinished); });
  }

  // `order` lists the items, longest first.
  void run_all(const Item* items, const Index* order, Index count, int threads, Outcome* outcomes) noexcept {
    std::atomic<Index> taken{0};
    auto take_turns = [&] {
      for (Index turn = taken++; turn < count; turn = taken++) outcomes[order[turn]] = run_whole(items[order[turn]]);
    };
    if (threads == 1) return take_turns();  // with no call into OpenMP, which a forked child can't use
    openmp::run_on_team(threads, [](void* body) { (*static_cast<decltype(take_turns)*>(body))(); }, &take_turns);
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
