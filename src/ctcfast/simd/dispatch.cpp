// The builds of the kernels that this processor can run.
#include "kernels.hpp"

namespace ctcfast {

#define DECLARE_KERNELS(isa)                                         \
  namespace isa##_float32 { extern const Kernels kernels; }          \
  namespace isa##_unbiased_float32 { extern const Kernels kernels; } \
  namespace isa##_float64 { extern const Kernels kernels; }

DECLARE_KERNELS(baseline)
DECLARE_KERNELS(avx2)
DECLARE_KERNELS(avx512)

std::vector<InstructionSet> supported_sets() {
  std::vector<InstructionSet> sets{{"baseline", baseline_float32::kernels, baseline_float64::kernels, nullptr}};
#ifdef CTCFAST_HAS_AVX_KERNELS
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return sets;
  // Every processor with AVX2 also has F16C.
  sets.push_back({"avx2", avx2_float32::kernels, avx2_float64::kernels, &avx2_unbiased_float32::kernels});
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512vl"))
    sets.push_back({"avx512", avx512_float32::kernels, avx512_float64::kernels, &avx512_unbiased_float32::kernels});
#endif
  return sets;
}

}  // namespace ctcfast
