// Characters from bytes that come one at a time, since a token may hold only part of a character.
#pragma once

#include <cstdint>
#include <string_view>

namespace ctcfast::search {

// Makes of bad bytes what Python's errors="replace" does.
struct Utf8 {
  static constexpr char32_t kBad = 0x110000;

  char32_t bits = 0;                                  // of the character so far
  std::uint8_t missing = 0, lowest = 0, highest = 0;  // how many bytes it lacks, and the range of the next

  template <class Emit>
  void read(std::uint8_t byte, Emit emit) {
    if (missing && lowest <= byte && byte <= highest) {
      const char32_t longer = bits << 6 | (byte & 0x3f);
      *this = missing > 1 ? Utf8{longer, std::uint8_t(missing - 1), 0x80, 0xbf} : Utf8{};
      if (!missing) emit(longer);
      return;
    }
    finish(emit);
    if (byte < 0x80) return emit(char32_t(byte));
    if (byte < 0xc2 || byte > 0xf4) return emit(kBad);
    missing = byte < 0xe0 ? 1 : byte < 0xf0 ? 2 : 3;
    bits = byte & (0x3f >> missing);
    // These rule out overlong forms, surrogates, and what lies beyond Unicode.
    lowest = byte == 0xe0 ? 0xa0 : byte == 0xf0 ? 0x90 : 0x80;
    highest = byte == 0xed ? 0x9f : byte == 0xf4 ? 0x8f : 0xbf;
  }

  template <class Emit>
  void finish(Emit emit) {
    if (!missing) return;
    *this = {};
    emit(kBad);
  }

  // In 39 bits.
  std::uint64_t packed() const { return std::uint64_t(bits) << 18 | missing << 16 | lowest << 8 | highest; }
};

template <class Emit>
void for_each_character(std::string_view text, Emit emit) {
  Utf8 reader;
  for (const char byte : text) reader.read(byte, emit);
  reader.finish(emit);
}

}  // namespace ctcfast::search
