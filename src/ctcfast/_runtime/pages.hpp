// Advice to the system on the whole huge pages that lie within an array.
#pragma once

#include <cstdint>

#ifndef _WIN32
#include <sys/mman.h>
#endif

namespace ctcfast {

// kOffer lets the system take the pages back if it runs short, until they are next written.
enum Advice { kPreferHuge, kOffer };

inline void advise(void* data, std::size_t size, Advice advice) {
  constexpr std::uintptr_t kPage = 2 << 20;
  const auto start = reinterpret_cast<std::uintptr_t>(data);
  const std::uintptr_t begin = (start + kPage - 1) & -kPage, end = (start + size) & -kPage;
  if (begin >= end) return;
#ifdef MADV_HUGEPAGE
  if (advice == kPreferHuge) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
#ifdef MADV_FREE
  if (advice == kOffer) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_FREE);
#endif
}

}  // namespace ctcfast
