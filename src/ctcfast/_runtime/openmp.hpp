// The OpenMP runtime that the process has in common, or else the one that we were linked with.
//
// A wheel carries its own runtime, and so does PyTorch. After a team's work its threads spin for some milliseconds, so
// two runtimes take the processors from each other in every training step. The linker would give us PyTorch's only if
// that was imported first. Looking it up for each team gives it in either order. Only _cpu.pyx includes this.
#pragma once

#ifndef _WIN32
#include <dlfcn.h>
#endif
#ifdef _OPENMP
#include <omp.h>
#endif

// GCC compiles a `prange` to these four calls. LLVM's and Intel's runtimes offer them too.
extern "C" {
#ifdef CTCFAST_WRAPS_OPENMP
#define LINKED(name) __real_##name
int LINKED(omp_get_num_threads)();
int LINKED(omp_get_thread_num)();
#else
#define LINKED(name) name
#endif
void LINKED(GOMP_parallel)(void (*)(void*), void* data, unsigned threads, unsigned flags);
void LINKED(GOMP_barrier)();
}

namespace ctcfast::openmp {

using Body = void (*)(void*);

struct Runtime {
  void (*parallel)(Body, void* data, unsigned threads, unsigned flags);
  void (*barrier)();
  int (*team_size)(), (*thread_number)(), (*default_threads)(), (*processors)();
};

#ifdef _OPENMP
const Runtime kOwn{LINKED(GOMP_parallel),      LINKED(GOMP_barrier), LINKED(omp_get_num_threads),
                   LINKED(omp_get_thread_num), omp_get_max_threads,  omp_get_num_procs};
#else
const Runtime kOwn{};
#endif

#ifdef _WIN32  // It has no symbols in common, and our runtime is inside the module.
const Runtime& runtime() { return kOwn; }
#else
template <class Function>
Function* find(Function*, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

const Runtime& runtime() {
  const auto parallel = find(kOwn.parallel, "GOMP_parallel");
  if (!parallel || parallel == kOwn.parallel) return kOwn;
  // The first runtime that was loaded for all to see stays the first.
  const auto count = [](const char* name) { return find(kOwn.team_size, name); };
  static const Runtime common{parallel, find(kOwn.barrier, "GOMP_barrier"), count("omp_get_num_threads"),
                              count("omp_get_thread_num"), count("omp_get_max_threads"), count("omp_get_num_procs")};
  return common;
}
#endif

bool is_available() { return kOwn.parallel || runtime().parallel; }
int default_threads() { return is_available() ? runtime().default_threads() : 1; }
int processors() { return is_available() ? runtime().processors() : 1; }

// The file of the runtime in use, or "" if there is none.
const char* library() {
#ifndef _WIN32
  if (Dl_info info; dladdr(dlsym(RTLD_DEFAULT, "GOMP_parallel"), &info)) return info.dli_fname;
#endif
  return kOwn.parallel ? "built in" : "";
}

// Whether a `prange` runs on that runtime. GCC's does: on Linux, the linker sends its calls to the functions below.
// Clang's makes calls that PyTorch's runtime lacks on Linux, and Apple's Clang leaves it out.
#if defined(_OPENMP) && !defined(__clang__)
constexpr bool kPrangeWorks = true;
#else
constexpr bool kPrangeWorks = false;
#endif

// Where it doesn't, this makes the call that GCC would have compiled it to.
void start_team(Body body, void* data, int threads) { runtime().parallel(body, data, threads, 0); }

#ifdef CTCFAST_WRAPS_OPENMP
// PyTorch may be imported while a team is at work, so each member remembers the runtime that started it.
static thread_local const Runtime* teams_runtime = &kOwn;

extern "C" {
void __wrap_GOMP_parallel(Body body, void* data, unsigned threads, unsigned flags) {
  struct Team {
    const Runtime* runtime;
    Body body;
    void* data;
  } team{&runtime(), body, data};
  const auto join = [](void* shared) {
    const Team& team = *static_cast<Team*>(shared);
    teams_runtime = team.runtime;
    team.body(team.data);
  };
  team.runtime->parallel(join, &team, threads, flags);
}
void __wrap_GOMP_barrier() { teams_runtime->barrier(); }
int __wrap_omp_get_num_threads() { return teams_runtime->team_size(); }
int __wrap_omp_get_thread_num() { return teams_runtime->thread_number(); }
}
#endif

// MinGW computes logarithms on the x87, and starts its threads with another precision there than Windows does. A result
// may not depend on the thread, so all of a team take their leader's.
#if defined(_WIN32) && defined(__x86_64__)
inline unsigned short x87_mode() {
  unsigned short mode;
  asm volatile("fnstcw %0" : "=m"(mode));
  return mode;
}
inline void set_x87_mode(unsigned short mode) { asm volatile("fldcw %0" : : "m"(mode) : "memory"); }
#else
inline unsigned short x87_mode() { return 0; }
inline void set_x87_mode(unsigned short) {}
#endif

}  // namespace ctcfast::openmp
