// The reader's work on the usual labels, in loops that the compiler vectorises.
#pragma once

#include <cstdint>
#include <cstring>

namespace ctcfast {

// Padded rows of adjacent labels, and where they go.
struct Packing {
  const char* rows;
  std::int64_t items, row_stride, total;
  const std::int64_t* lengths;
  std::int32_t highest, blank;
  std::int32_t* labels;
  std::uint8_t* repeats;
  std::int64_t* min_frames;
};

// A multiplication adds up eight flags at a time.
__attribute__((always_inline)) inline std::int64_t count_flags(const std::uint8_t* flags, std::int64_t size) {
  std::uint64_t count = 0, eight;
  for (; size >= 8; size -= 8, flags += 8) std::memcpy(&eight, flags, 8), count += eight * 0x0101010101010101 >> 56;
  while (size) count += flags[--size];
  return count;
}

// Whether all the labels are valid and fit 31 bits. If not, it leaves the rest undone.
template <class Label>
__attribute__((always_inline)) inline bool pack_rows(const Packing job) {
  Label bits = 0;
  std::int32_t* packed = job.labels;
  for (std::int64_t item = 0; item < job.items; ++item) {
    const Label* const row = reinterpret_cast<const Label*>(job.rows + item * job.row_stride);
    const std::int64_t length = job.lengths[item];
    for (std::int64_t at = 0; at < length; ++at) bits |= row[at], packed[at] = row[at];
    packed += length;
  }
  std::int32_t faults = job.total && (job.labels[0] > job.highest || job.labels[0] == job.blank);
  for (std::int64_t at = 1; at < job.total; ++at) {
    faults |= -(job.labels[at] > job.highest) | -(job.labels[at] == job.blank);
    job.repeats[at] = job.labels[at] == job.labels[at - 1];
  }
  if (faults || bits >> 31) return false;

  std::uint8_t* repeats = job.repeats;
  for (std::int64_t item = 0; item < job.items; ++item) {
    const std::int64_t length = job.lengths[item];
    job.min_frames[item] = length ? length + count_flags(repeats, length) - repeats[0] : 0;
    if (length) repeats[0] = false;  // it was compared with the last label of another item
    repeats += length;
  }
  return true;
}

#ifdef __x86_64__
__attribute__((target("avx2"))) inline bool pack_with_avx2(const Packing& job, int bits) {
  return bits == 64 ? pack_rows<std::int64_t>(job) : pack_rows<std::int32_t>(job);
}
#endif

inline bool pack_quickly(const Packing& job, int bits) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return pack_with_avx2(job, bits);
#endif
  return bits == 64 ? pack_rows<std::int64_t>(job) : pack_rows<std::int32_t>(job);
}

}  // namespace ctcfast
