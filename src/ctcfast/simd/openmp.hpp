// OpenMP's queries, with the answers of a single thread in a build without it.
#pragma once

#ifdef _OPENMP
#include <omp.h>
constexpr int kOpenmpVersion = _OPENMP;
#else
constexpr int kOpenmpVersion = 0;
inline int omp_get_max_threads() { return 1; }
inline int omp_get_num_procs() { return 1; }
inline int omp_get_num_threads() { return 1; }
#endif
