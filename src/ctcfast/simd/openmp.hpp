// Threads, from the OpenMP runtime that the process has in common, or else from the one that we were linked with.
//
// A wheel carries its own runtime, and so does PyTorch. After a team's work its threads spin for some milliseconds, so
// two runtimes take the processors from each other in every training step. The linker would give us PyTorch's only if
// that was imported first. Looking each function up when it is called gives it in either order.
#pragma once

#ifndef _WIN32
#include <dlfcn.h>
#endif
#ifdef _OPENMP
#include <omp.h>
#endif

namespace ctcfast::openmp {

using Body = void (*)(void*);

#ifdef _OPENMP
constexpr bool kLinked = true;
inline int own_default_threads() { return omp_get_max_threads(); }
inline int own_processors() { return omp_get_num_procs(); }
inline void own_parallel(Body body, void* data, unsigned threads, unsigned) {
#if defined(_WIN32) && defined(__x86_64__)
  // MinGW computes logarithms on the x87, and starts its threads with another precision there than Windows does. A
  // result may not depend on the thread, so all take the caller's.
  unsigned short precision;
  asm volatile("fnstcw %0" : "=m"(precision));
#pragma omp parallel num_threads(threads)
  {
    asm volatile("fldcw %0" : : "m"(precision) : "memory");
    body(data);
  }
#else
#pragma omp parallel num_threads(threads)
  body(data);
#endif
}
#else
constexpr bool kLinked = false;
inline int own_default_threads() { return 1; }
inline int own_processors() { return 1; }
inline void own_parallel(Body body, void* data, unsigned, unsigned) { body(data); }
#endif

// GCC's way to start a team, which LLVM's and Intel's runtimes also offer.
constexpr char kParallel[] = "GOMP_parallel";

#ifdef _WIN32  // It has no symbols in common, and our runtime is inside the module.
inline void* find(const char*) { return nullptr; }
inline const char* library() { return kLinked ? "built in" : ""; }
#else
inline void* find(const char* name) { return dlsym(RTLD_DEFAULT, name); }
// The file of the runtime in use, or "" if there is none.
inline const char* library() {
  Dl_info info;
  return dladdr(find(kParallel), &info) ? info.dli_fname : kLinked ? "built in" : "";
}
#endif

template <class Function>
Function* common_or(Function* own, const char* name) {
  void* const common = find(name);
  return common ? reinterpret_cast<Function*>(common) : own;
}

inline bool is_available() { return kLinked || find(kParallel); }
inline int default_threads() { return common_or(own_default_threads, "omp_get_max_threads")(); }
inline int processors() { return common_or(own_processors, "omp_get_num_procs")(); }

// Calls body(data) on each of at most so many threads, this one included, and waits for them all.
inline void run_on_team(int threads, Body body, void* data) {
  common_or(own_parallel, kParallel)(body, data, threads, 0);
}

}  // namespace ctcfast::openmp
