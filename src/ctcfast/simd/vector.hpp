// The vector type of this build: as many `Real`s as one register holds.
#pragma once

#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#include "kernels.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#define CTCFAST_INLINE inline __attribute__((always_inline))
#define CTCFAST_INLINE_LAMBDA __attribute__((always_inline))

namespace ctcfast::CTCFAST_BUILD {

// CTCFAST_X86(name) is the intrinsic of this build's precision and width.
#if CTCFAST_BITS == 32
using Real = float;
#define CTCFAST_TYPED(name) name##_ps
#else
using Real = double;
#define CTCFAST_TYPED(name) name##_pd
#endif

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#define CTCFAST_X86(name) CTCFAST_TYPED(_mm512_##name)
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#define CTCFAST_X86(name) CTCFAST_TYPED(_mm256_##name)
#else
constexpr int kVectorBytes = 16;
#define CTCFAST_X86(name) CTCFAST_TYPED(_mm_##name)
#endif

constexpr bool kSingle = sizeof(Real) == 4;
constexpr bool kUnbiased = CTCFAST_UNBIASED;  // single precision with slower additions, whose errors don't add up
#ifdef __FMA__
constexpr bool kFused = true;
#else
constexpr bool kFused = false;
#endif
constexpr int kLanes = kVectorBytes / sizeof(Real);
constexpr Index kCacheLine = 64;
constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

template <class T>
struct LanesOf {
  typedef T type __attribute__((vector_size(kLanes * sizeof(T))));
};
template <class T>
using Lanes = typename LanesOf<T>::type;

using Vec = Lanes<Real>;
using Mask = Lanes<std::conditional_t<kSingle, std::int32_t, std::int64_t>>;
using Bits = Lanes<std::conditional_t<kSingle, std::uint32_t, std::uint64_t>>;
using Doubles = Lanes<double>;

// Calls body(0) ... body(N - 1), each with a compile-time constant.
template <class Body, int... I>
CTCFAST_INLINE void unroll(Body&& body, std::integer_sequence<int, I...>) {
  (body(std::integral_constant<int, I>()), ...);
}
template <int N, class Body>
CTCFAST_INLINE void unroll(Body&& body) {
  unroll(body, std::make_integer_sequence<int, N>());
}

constexpr Index min(Index a, Index b) { return a < b ? a : b; }
constexpr Index max(Index a, Index b) { return a > b ? a : b; }
constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }

CTCFAST_INLINE Vec broadcast(Real x) { return x - Vec{}; }

CTCFAST_INLINE Doubles widened(Vec x) { return __builtin_convertvector(x, Doubles); }

CTCFAST_INLINE Vec lane_numbers() {
  Vec numbers;
  unroll<kLanes>([&](int i) CTCFAST_INLINE_LAMBDA { numbers[i] = i; });
  return numbers;
}

// Both give b if either is NaN.
#ifdef __x86_64__
CTCFAST_INLINE Vec min(Vec a, Vec b) { return CTCFAST_X86(min)(a, b); }
CTCFAST_INLINE Vec max(Vec a, Vec b) { return CTCFAST_X86(max)(a, b); }
#else
CTCFAST_INLINE Vec min(Vec a, Vec b) { return a < b ? a : b; }
CTCFAST_INLINE Vec max(Vec a, Vec b) { return a > b ? a : b; }
#endif

CTCFAST_INLINE Vec multiply_add(Vec a, Vec b, Vec c) {
#ifdef __FMA__
  return CTCFAST_X86(fmadd)(a, b, c);
#else
  return a * b + c;
#endif
}

CTCFAST_INLINE Vec select(Mask mask, Vec a, Vec b) { return mask != 0 ? a : b; }

// A bit for each lane that is set, the first lane's lowest.
CTCFAST_INLINE unsigned lane_bits(Mask mask) {
#if defined(__AVX512F__)
  return sizeof mask[0] == 4 ? _mm512_movepi32_mask(__m512i(mask)) : _mm512_movepi64_mask(__m512i(mask));
#elif defined(__AVX2__)
  return sizeof mask[0] == 4 ? _mm256_movemask_ps(__m256(mask)) : _mm256_movemask_pd(__m256d(mask));
#else
  unsigned bits = 0;
  for (int lane = 0; lane < kLanes; ++lane) bits |= mask[lane] & 1 << lane;
  return bits;
#endif
}

CTCFAST_INLINE bool any(Mask mask) {
#if defined(__AVX512F__)
  return _mm512_test_epi32_mask(__m512i(mask), __m512i(mask));
#else
  auto merged = mask[0];
  for (int lane = 1; lane < kLanes; ++lane) merged |= mask[lane];
  return merged;
#endif
}

// Lane i of the result is lane source(i) of a and b laid end to end.
template <class Source, int... I>
CTCFAST_INLINE Vec shuffle(Vec a, Vec b, Source source, std::integer_sequence<int, I...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, source(I)...);
#else
  return __builtin_shuffle(a, b, Mask{source(I)...});
#endif
}
template <class Source>
CTCFAST_INLINE Vec shuffle(Vec a, Vec b, Source source) {
  return shuffle(a, b, source, std::make_integer_sequence<int, kLanes>());
}

// `shuffle` with sources that aren't known until run time.
constexpr bool kFastPermute = kVectorBytes == 64;
CTCFAST_INLINE Vec permute(Vec a, Vec b, Mask sources) {
#ifdef __AVX512F__
  return CTCFAST_X86(permutex2var)(a, __m512i(sources), b);
#else
  Vec result;
  for (int i = 0; i < kLanes; ++i) result[i] = (sources[i] < kLanes ? a : b)[sources[i] % kLanes];
  return result;
#endif
}

// The vector that starts kOffset lanes into a and runs on into b. It is passed to other functions, which couldn't
// always inline it through a pointer.
template <int kOffset>
constexpr auto window = [](Vec a, Vec b) CTCFAST_INLINE_LAMBDA {
#ifdef __AVX512F__
  return Vec(_mm512_alignr_epi32(__m512i(b), __m512i(a), kOffset * sizeof(Real) / 4));
#else
  return shuffle(a, b, [](int lane) { return lane + kOffset; });
#endif
};

// Combines the lanes pairwise, in a fixed order.
template <int kStride = kLanes / 2, class Combine>
CTCFAST_INLINE Real fold(Vec v, Combine combine) {
  v = combine(v, shuffle(v, v, [](int lane) { return lane ^ kStride; }));
  if constexpr (kStride > 1) return fold<kStride / 2>(v, combine);
  return v[0];
}
CTCFAST_INLINE Real lane_sum(Vec v) { return fold(v, [](Vec a, Vec b) { return a + b; }); }
CTCFAST_INLINE Real lane_max(Vec v) { return fold(v, [](Vec a, Vec b) { return max(a, b); }); }

// The highest of term(0) ... term(count - 1) in each lane, by four chains that don't wait for each other.
template <class Term>
CTCFAST_INLINE Vec highest_of(Index count, Term term) {
  Vec a = broadcast(-kInfinity), b = a, c = a, d = a;
  Index i = 0;
  for (; i + 4 <= count; i += 4)
    a = max(term(i), a), b = max(term(i + 1), b), c = max(term(i + 2), c), d = max(term(i + 3), d);
  for (; i < count; ++i) a = max(term(i), a);
  return max(max(a, b), max(c, d));
}

// The shuffle that interleaves the low halves of each run of lanes in two vectors, a piece at a time.
constexpr int interleaved(int lane, int piece, int run) {
  const int turn = lane % run / piece;
  return turn % 2 * kLanes + lane / run * run + turn / 2 * piece + lane % piece;
}

// One step of a transpose: interleaves rows that are kGap apart.
template <int kGap, int kPiece, int kRun>
CTCFAST_INLINE void interleave(Vec (&rows)[kLanes]) {
  unroll<kLanes>([&](int row) CTCFAST_INLINE_LAMBDA {
    if (row & kGap) return;
    const Vec a = rows[row], b = rows[row | kGap];
    rows[row] = shuffle(a, b, [](int lane) { return interleaved(lane, kPiece, kRun); });
    rows[row | kGap] = shuffle(a, b, [](int lane) { return interleaved(lane, kPiece, kRun) + kRun / 2; });
  });
}

// Transposes the square of rows load(0), load(1), ... and hands each new row to store(index, row).
// The first steps stay inside 16-byte runs, where shuffles are cheapest.
template <class Load, class Store>
CTCFAST_INLINE void transpose(Load load, Store store) {
  constexpr int kRun = 16 / sizeof(Real);
  Vec rows[kLanes];
  unroll<kLanes>([&](auto row) CTCFAST_INLINE_LAMBDA { rows[row] = load(row); });
  if constexpr (kSingle) interleave<2, 1, kRun>(rows);
  interleave<1, 1, kRun>(rows);
  if constexpr (kLanes == 4 * kRun) interleave<2 * kRun, kRun, kLanes>(rows);
  if constexpr (kLanes >= 2 * kRun) interleave<kRun, kRun, kLanes>(rows);
  unroll<kLanes>([&](auto row) CTCFAST_INLINE_LAMBDA { store(row, rows[row]); });
}

// Lane i of the result combines all the lanes of row(i). That takes half the shuffles of a transpose.
template <int kRows = kLanes, int kFirst = 0, class Row, class Combine>
CTCFAST_INLINE Vec fold_rows(Row row, Combine combine) {
  if constexpr (kRows == 1) {
    return row(kFirst);
  } else {
    // Lane i of each half has a part of its row i % kHalf, and so has lane i ^ kHalf.
    constexpr int kHalf = kRows / 2;
    const Vec a = fold_rows<kHalf, kFirst>(row, combine), b = fold_rows<kHalf, kFirst + kHalf>(row, combine);
    return combine(shuffle(a, b, [](int lane) { return lane & kHalf ? lane + kLanes : lane; }),
                   shuffle(a, b, [](int lane) { return (lane & kHalf ? lane + kLanes : lane) ^ kHalf; }));
  }
}

// Copies from 1 to kCacheLine bytes.
CTCFAST_INLINE void copy_part(void* destination, const void* source, Index size) {
#ifdef __AVX512F__
  const __mmask64 mask = ~0ULL >> (64 - size);
  _mm512_mask_storeu_epi8(destination, mask, _mm512_maskz_loadu_epi8(mask, source));
#else
  std::memcpy(destination, source, size);
#endif
}

// Stores lanes [begin, end), and touches no others.
CTCFAST_INLINE void store_lanes(Real* destination, Vec x, Index begin, Index end) {
#ifdef __AVX512F__
  CTCFAST_X86(mask_storeu)(destination, (1 << end) - (1 << begin), x);
#else
  for (Index i = begin; i < end; ++i) destination[i] = x[i];
#endif
}

// An aligned store that goes round the cache, and so doesn't first read the line that it overwrites.
CTCFAST_INLINE void stream(Real* destination, Vec x) {
#ifdef __x86_64__
  CTCFAST_X86(stream)(destination, x);
#else
  *reinterpret_cast<Vec*>(destination) = x;
#endif
}

// Makes streamed stores visible to other threads.
inline void finish_streaming() {
#ifdef __x86_64__
  _mm_sfence();
#endif
}

// Flushes denormal results to zero until it goes out of scope: x86 processors take microcode traps on them.
// It also keeps the caller's rounding mode out of the results.
class FlushDenormals {
#ifdef __x86_64__
 public:
  FlushDenormals() { _mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  const unsigned saved_ = _mm_getcsr();
#endif
};

}  // namespace ctcfast::CTCFAST_BUILD
