// Conversions between the four stored float types and vectors of Real.
#pragma once

#include "vector.hpp"

namespace ctcfast::CTCFAST_BUILD {

enum class Float16 : std::uint16_t {};
enum class Bfloat16 : std::uint16_t {};

// Calls body with a value of the C++ type that `dtype` names. Only double precision reads float64.
template <class Body>
CTCFAST_INLINE auto with_stored_type(Dtype dtype, const Body& body) {
  if (dtype == kFloat16) return body(Float16());
  if (dtype == kBfloat16) return body(Bfloat16());
  if (dtype == kFloat32) return body(float());
  return body(Real());
}

template <class To, class From>
CTCFAST_INLINE To bit_cast(const From& from) {
  To to{};
  std::memcpy(&to, &from, sizeof from < sizeof to ? sizeof from : sizeof to);
  return to;
}

using Floats = Lanes<float>;
using Words = Lanes<std::uint32_t>;
using Halves = Lanes<std::uint16_t>;

CTCFAST_INLINE Floats from_halves(Halves halves, Bfloat16) {
  return Floats(__builtin_convertvector(halves, Words) << 16);
}

CTCFAST_INLINE Halves to_halves(Floats x, Bfloat16) {
  const Words bits = Words(x), to_nearest_even = bits + 0x7fff + (bits >> 16 & 1);
  return __builtin_convertvector((x == x ? to_nearest_even : bits | 0x400000) >> 16, Halves);
}

#ifdef __F16C__

CTCFAST_INLINE Floats from_halves(Halves halves, Float16) {
#ifdef __AVX512F__
  if constexpr (kLanes == 16) return bit_cast<Floats>(_mm512_cvtph_ps(bit_cast<__m256i>(halves)));
#endif
  return bit_cast<Floats>(_mm256_cvtph_ps(bit_cast<__m128i>(halves)));
}

CTCFAST_INLINE Halves to_halves(Floats x, Float16) {
#ifdef __AVX512F__
  if constexpr (kLanes == 16) return bit_cast<Halves>(_mm512_cvtps_ph(bit_cast<__m512>(x), _MM_FROUND_TO_NEAREST_INT));
#endif
  return bit_cast<Halves>(_mm256_cvtps_ph(bit_cast<__m256>(x), _MM_FROUND_TO_NEAREST_INT));
}

#else

// A float16 has 10 fraction bits and an exponent bias 112 below a float's. Its denormals count units of 2^-24,
// and so do the low bits of a float between 0.5 and 1.
CTCFAST_INLINE Floats from_halves(Halves halves, Float16) {
  const Words bits = __builtin_convertvector(halves, Words), size = bits & 0x7fff;
  const Words normal = (size << 13) + (112 << 23), denormal = Words(Floats(size | 0x3f000000) - 0.5f);
  return Floats((bits & 0x8000) << 16 | (size < 0x400 ? denormal : size < 0x7c00 ? normal : normal | 0x7f800000));
}

CTCFAST_INLINE Halves to_halves(Floats x, Float16) {
  const Words bits = Words(x) & 0x7fffffff;
  const Floats size = Floats(bits);
  const Words normal = (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13, denormal = Words(size + 0.5f) & 0x7ff;
  const Words special = size == size ? Words{} + 0x7c00 : Words{} + 0x7e00;
  const Words rounded = size < 0x1p-14f ? denormal : size < 0x1p16f ? normal : special;
  return __builtin_convertvector(rounded | (Words(x) >> 16 & 0x8000), Halves);
}

#endif

// Reads kLanes adjacent values, at any alignment.
template <class Stored>
CTCFAST_INLINE Vec load(const void* source) {
  Lanes<std::conditional_t<std::is_enum_v<Stored>, std::uint16_t, Stored>> raw;
  std::memcpy(&raw, source, sizeof raw);
  if constexpr (std::is_enum_v<Stored>) return __builtin_convertvector(from_halves(raw, Stored()), Vec);
  return __builtin_convertvector(raw, Vec);
}

template <class Stored>
CTCFAST_INLINE void store(void* destination, Vec x) {
  if constexpr (std::is_enum_v<Stored>) {
    const Halves raw = to_halves(__builtin_convertvector(x, Floats), Stored());
    std::memcpy(destination, &raw, sizeof raw);
  } else {
    const Lanes<Stored> raw = __builtin_convertvector(x, Lanes<Stored>);
    std::memcpy(destination, &raw, sizeof raw);
  }
}

}  // namespace ctcfast::CTCFAST_BUILD
