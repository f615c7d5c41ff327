// Scratch memory for one item.
#pragma once

#include <cstddef>
#include <new>

#include "vector.hpp"

namespace ctcfast::CTCFAST_BUILD {

// Hands out uninitialised arrays from a thread's workspace, then from the heap, and frees them all at once.
class Arena {
 public:
  explicit Arena(Workspace workspace = {}) : free_(workspace) {
#ifdef CTCFAST_SANITIZE
    free_ = {};  // each array gets its own allocation, and so its own red zones
#endif
  }
  Arena(const Arena&) = delete;
  ~Arena() {
    while (overflow_) ::operator delete(std::exchange(overflow_, overflow_->previous), kAlignment);
  }

  template <class T>
  T* take(Index count) {
    const Index bytes = count * Index(sizeof(T)), padding = -reinterpret_cast<std::uintptr_t>(free_.data) % kCacheLine;
    if (padding + bytes < free_.size) {
      char* start = free_.data + padding;
      free_ = {start + bytes, free_.size - padding - bytes};
      return reinterpret_cast<T*>(start);
    }
    void* const memory = ::operator new(kCacheLine + bytes, kAlignment);
    overflow_ = new (memory) Overflow{overflow_};
    return reinterpret_cast<T*>(static_cast<char*>(memory) + kCacheLine);
  }

  template <class T>
  T* filled(Index count, const T& value) {
    T* array = take<T>(count);
    for (Index i = 0; i < count; ++i) array[i] = value;
    return array;
  }

  // What is left of the workspace, for another arena that ends before this one is asked for more.
  Workspace rest() const { return free_; }

 private:
  static constexpr std::align_val_t kAlignment{kCacheLine};
  struct Overflow {
    Overflow* previous;
  };
  Workspace free_;
  Overflow* overflow_ = nullptr;
};

}  // namespace ctcfast::CTCFAST_BUILD
