// Hashing, and the one hash table behind words, n-grams and tries.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <vector>

#include "_runtime/pages.hpp"

namespace ctcfast::search {

using Id = std::uint32_t;
using Hash = std::uint64_t;

constexpr Id kNone = ~Id(0);

// Folding the product's halves together lets every bit of the input reach every bit of the result.
inline Hash mix(Hash hash, std::uint64_t value) {
  const auto product = __uint128_t(hash ^ value ^ 0x243f6a8885a308d3) * 0x9e3779b97f4a7c15;
  return Hash(product) ^ Hash(product >> 64);
}

inline std::uint64_t pair_of(std::uint32_t high, std::uint32_t low) { return std::uint64_t(high) << 32 | low; }

// `is_first ? first : second`, with no branch. Most of what a search decides is as good as random to the CPU, and a
// wrong guess costs as much as a hundred instructions.
template <class T>
T either(bool is_first, T first, T second) {
  std::uint64_t a = 0, b = 0;
  std::memcpy(&a, &first, sizeof(T));
  std::memcpy(&b, &second, sizeof(T));
  b ^= (a ^ b) & -std::uint64_t(is_first);
  std::memcpy(&second, &b, sizeof(T));
  return second;
}

// Reserves a large array that will be read at random, in huge pages where the system gives them on request.
template <class T>
void reserve_huge(std::vector<T>& array, std::size_t count) {
  array.reserve(count);
  advise(array.data(), count * sizeof(T), kPreferHuge);
}

// Finds the entries of an array, which its owner keeps, by their hashes.
//
// A slot holds an entry's position. The bits that this leaves free hold part of its hash, so that a search seldom
// reads an entry other than the one it wants.
class IdTable {
 public:
  static constexpr std::size_t kMostIds = (1u << 31) - 1;

  IdTable() : slots_(16, kNone) {}

  template <class Matches>
  Id find(Hash hash, Matches matches) const {
    for (std::size_t at = home(hash); slots_[at] != kNone; at = after(at))
      if (tag(slots_[at]) == tag(hash) && matches(slots_[at] & id_mask_)) return slots_[at] & id_mask_;
    return kNone;
  }

  // Takes in the array's next entry. `hash_of(id)` gives the hash of an earlier one.
  template <class HashOf>
  Id add(Hash hash, HashOf hash_of) {
    if (size_ == capacity_) reserve(2 * size_, hash_of);
    if (size_ == capacity_) throw std::length_error("there are more than 2^31 entries");
    place(hash, Id(size_));
    return Id(size_++);
  }

  template <class HashOf>
  void reserve(std::size_t capacity, HashOf hash_of) {
    if (capacity <= capacity_) return;
    capacity_ = std::min(capacity, kMostIds);
    while (id_mask_ < capacity_) id_mask_ = 2 * id_mask_ + 1;
    slots_ = std::vector<Id>();
    const std::size_t slots = capacity_ + capacity_ / 2;
    reserve_huge(slots_, slots);
    slots_.assign(slots, kNone);
    for (Id id = 0; id < size_; ++id) place(hash_of(id), id);
  }

  void prefetch(Hash hash) const { __builtin_prefetch(&slots_[home(hash)]); }

 private:
  std::size_t home(Hash hash) const { return (hash >> 32) * slots_.size() >> 32; }
  std::size_t after(std::size_t at) const { return at + 1 == slots_.size() ? 0 : at + 1; }
  Id tag(Hash hash) const { return Id(hash) & ~id_mask_; }

  void place(Hash hash, Id id) {
    std::size_t at = home(hash);
    while (slots_[at] != kNone) at = after(at);
    slots_[at] = tag(hash) | id;
  }

  std::vector<Id> slots_;
  std::size_t size_ = 0, capacity_ = 8;
  Id id_mask_ = 15;  // above every id, so that no full slot looks empty
};

}  // namespace ctcfast::search
