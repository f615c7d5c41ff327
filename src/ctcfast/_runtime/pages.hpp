// Advice to the system on the pages of an array that holds at least one whole huge page.
#pragma once

#include <cstdint>

#ifndef _WIN32
#include <sys/mman.h>
#include <unistd.h>
#endif

namespace ctcfast {

// kOffer lets the system take the pages back if it runs short, until they are next written.
// kWillFill is kPreferHuge for an array that is about to be filled. It also maps the small pages at its ends at once.
enum Advice { kPreferHuge, kWillFill, kOffer };

inline void advise(void* data, std::size_t size, Advice advice) {
  constexpr std::uintptr_t kPage = 2 << 20;
  const auto start = reinterpret_cast<std::uintptr_t>(data);
  const std::uintptr_t begin = (start + kPage - 1) & -kPage, end = (start + size) & -kPage;
  if (begin >= end) return;
#ifdef MADV_HUGEPAGE
  if (advice != kOffer) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
#ifdef __linux__
  if (advice == kWillFill) {
    constexpr int kPopulateWrite = 23;  // MADV_POPULATE_WRITE, which older headers lack and older systems refuse
    const std::uintptr_t first = start & -static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
    madvise(reinterpret_cast<void*>(first), begin - first, kPopulateWrite);
    madvise(reinterpret_cast<void*>(end), start + size - end, kPopulateWrite);
  }
#endif
#ifdef MADV_FREE
  if (advice == kOffer) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_FREE);
#endif
}

}  // namespace ctcfast
