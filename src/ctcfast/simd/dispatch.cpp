// What this processor, this build and this thread offer.
#include <memory>

#include "kernels.hpp"

#ifdef _OPENMP
#include <omp.h>
#endif

namespace ctcfast {

#define DECLARE_KERNELS(isa)                                                \
  namespace isa##_float32 { Status run(Task, const Job&, Item&) noexcept; } \
  namespace isa##_float64 { Status run(Task, const Job&, Item&) noexcept; }

DECLARE_KERNELS(baseline)
DECLARE_KERNELS(avx2)
DECLARE_KERNELS(avx512)

const InstructionSet* instruction_set(int index) {
  static const InstructionSet sets[] = {
      {"baseline", true, baseline_float32::run, baseline_float64::run},
#ifdef __x86_64__
      // Every processor with AVX2 also has F16C.
      {"avx2", __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"), avx2_float32::run, avx2_float64::run},
      {"avx512",
       __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl"),
       avx512_float32::run, avx512_float64::run},
#endif
  };
  return index < int(sizeof sets / sizeof *sets) ? &sets[index] : nullptr;
}

// Ordinary items fit, so that they neither allocate nor fault pages in. Pages that are never touched cost nothing.
Workspace thread_workspace() {
  constexpr Index kSize = 4 << 20;
  thread_local const std::unique_ptr<char[]> memory(new char[kSize]);
  return {memory.get(), kSize};
}

#ifdef _OPENMP
int openmp_version() { return _OPENMP; }
int openmp_threads() { return omp_get_max_threads(); }
int openmp_processors() { return omp_get_num_procs(); }
#else
int openmp_version() { return 0; }
int openmp_threads() { return 1; }
int openmp_processors() { return 1; }
#endif

}  // namespace ctcfast
