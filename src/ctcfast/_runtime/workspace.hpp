// Memory that a thread reuses from item to item and from call to call.
#pragma once

#include <pthread.h>

#include <cstdint>
#include <cstdlib>

namespace ctcfast {

struct Workspace {
  char* data;
  std::int64_t size;
};

// Ordinary items fit, so that they neither allocate nor fault pages in. Pages that are never touched cost nothing.
// It isn't a `thread_local` object, since MinGW frees the storage of one before it runs the destructor.
inline Workspace thread_workspace() {
  constexpr std::int64_t kSize = 4 << 20;
  static pthread_key_t key;
  static const bool has_key = pthread_key_create(&key, std::free) == 0;
  if (!has_key) return {};
  void* memory = pthread_getspecific(key);
  if (!memory) {
    memory = std::malloc(kSize);
    if (!memory || pthread_setspecific(key, memory) != 0) {
      std::free(memory);
      return {};
    }
  }
  return {static_cast<char*>(memory), kSize};
}

}  // namespace ctcfast
