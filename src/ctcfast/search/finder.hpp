// Finding a frame's hypotheses by their hashes.
#pragma once

#include "hypothesis.hpp"

namespace ctcfast::search {

// A hash table that is emptied in constant time.
template <class T>
class ByHash {
 public:
  // Forgets all, and makes room for at least so many.
  void reset(std::size_t most) {
    if (++round_ == 0 || most > room()) {
      for (mask_ = kUsualSize - 1; room() < most;) mask_ = 2 * mask_ + 1;
      slots_.assign(mask_ + 1, Slot{});
      round_ = 1;
    }
  }

  std::size_t room() const { return (mask_ + 1) / 4; }

  // Null at first. If the caller leaves it so, the slot stays free.
  T*& operator[](Hash hash) {
    std::size_t at = hash & mask_;
    for (; slots_[at].round == round_ && slots_[at].entry; at = (at + 1) & mask_)
      if (slots_[at].hash == hash) return slots_[at].entry;
    slots_[at] = {hash, nullptr, round_};
    return slots_[at].entry;
  }

 private:
  struct Slot {
    Hash hash;
    T* entry;
    Id round;  // a slot of an earlier round is empty
  };

  std::vector<Slot> slots_;
  std::size_t mask_ = 0;
  Id round_ = 0;
};

// Finds the hypothesis with a key. A bit for each of those that were added shows at once that most keys are new. For
// the rest it goes through a small beam, and builds a table only for a large one.
class Finder {
 public:
  void reset() { bits_ = {}, has_table_ = false; }

  void add(const Hypotheses& beam, Hypothesis& hypothesis) {
    const Hash key = hypothesis.key();
    bits_[key >> 62] |= std::uint64_t(1) << key % 64;
    has_table_ &= beam.size() < table_.room();
    if (has_table_) table_[key] = &hypothesis;
  }

  // Null if there is none.
  Hypothesis* find(const Hypotheses& beam, Hash key) {
    if (!(bits_[key >> 62] >> key % 64 & 1)) return nullptr;
    if (beam.size() <= kSmall) {
      const auto found = std::find_if(beam.begin(), beam.end(), [&](Hypothesis* each) { return each->key() == key; });
      return found == beam.end() ? nullptr : *found;
    }
    if (!std::exchange(has_table_, true)) {
      table_.reset(2 * beam.size());
      for (Hypothesis* each : beam) table_[each->key()] = each;
    }
    return table_[key];
  }

 private:
  static constexpr Id kSmall = 48;

  std::array<std::uint64_t, 4> bits_{};
  ByHash<Hypothesis> table_;
  bool has_table_ = false;
};

}  // namespace ctcfast::search
