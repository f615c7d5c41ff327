// The emissions of one block of frames, as a sweep takes them.
#pragma once

#include "rows.hpp"

namespace ctcfast::CTCFAST_BUILD {

// A sweep needs emissions by frame, with a tile's labels along the lanes. In general they are held by class, with
// frames along the lanes, and `spread` picks a tile's classes and transposes them. Where a whole row fits in two
// vectors and one instruction can permute those, they are held as rows, and a `Lookup` picks the labels as they are
// needed, which is as fast as storing them permuted.
struct EmissionLayout {
  Index classes, blank_slot;
  bool all_classes;  // or else the target's columns
  bool wants_rows;
  Index count;                // numbers in a strip
  const std::int32_t* slots;  // by position: its label's number in a strip, or its lane in a row

  bool as_rows() const { return kFastPermute && wants_rows; }
  // The second vector of a row ends with the last class.
  Index lane_in_row(Index c) const { return c < kLanes ? c : c + 2 * kLanes - classes; }
};

template <class Number>
struct EmissionBlock {
  static constexpr int kParts = sizeof(Number) / sizeof(Vec);

  const EmissionLayout& layout;
  const Number* numbers;  // (strips, count)
  Span frames;

  const Number* strip(int index) const { return numbers + index * layout.count; }

  // The blank's emission in each frame, across all lanes.
  class Blank {
   public:
    explicit Blank(const EmissionBlock& block) {
      const Index slot = block.layout.blank_slot;
      if (block.layout.as_rows()) {
        first_ = reinterpret_cast<const Real*>(block.numbers + slot / kLanes) + slot % kLanes;
        return;
      }
      first_ = parts_[0], frame_stride_ = 1, part_stride_ = kBlock;
      for (int part = 0; part < kParts; ++part) {
        for_each_strip(block.frames, [&](int index, Span) {
          const Number& column = block.strip(index)[slot];
          store<Real>(parts_[part] + index * kLanes, parts_of(column)[part]);
        });
      }
    }

    Blank(const Blank&) = delete;

    CTCFAST_INLINE Number operator[](Index frame) const {
      Number number;
      const Real* const parts = first_ + frame * frame_stride_;
      unroll<kParts>([&](int i) CTCFAST_INLINE_LAMBDA { parts_of(number)[i] = broadcast(parts[i * part_stride_]); });
      return number;
    }

   private:
    const Real* first_;  // in the rows, or in `parts_`
    Index frame_stride_ = 2 * sizeof(Number) / sizeof(Real), part_stride_ = kLanes;
    Real parts_[kParts][kBlock];
  };

  // by_frame[f] = the emissions of a tile's labels in frame f. Not if they are held as rows.
  void spread(Index tile, Number* by_frame) const {
    const std::int32_t* slot_of = layout.slots + tile * kLanes;
    for_each_strip(frames, [&](int index, Span) CTCFAST_INLINE_LAMBDA {
      const Number* columns = strip(index);
      Number* rows = by_frame + index * kLanes;
      for (int part = 0; part < kParts; ++part)
        transpose([&](int i) CTCFAST_INLINE_LAMBDA { return parts_of(columns[slot_of[i]])[part]; },
                  [&](int i, Vec row) CTCFAST_INLINE_LAMBDA { parts_of(rows[i])[part] = row; });
    });
  }

  // The same, one frame at a time. Only if they are held as rows.
  struct Lookup {
    const Number* rows;
    Mask lanes;

    CTCFAST_INLINE Number operator[](Index f) const {
      return Number::rearranged([&](Vec a, Vec b) { return permute(a, b, lanes); }, rows[2 * f], rows[2 * f + 1]);
    }
  };

  CTCFAST_INLINE Lookup lookup(Index tile) const {
    Lanes<std::int32_t> slots;
    std::memcpy(&slots, layout.slots + tile * kLanes, sizeof slots);
    return {numbers, __builtin_convertvector(slots, Mask)};
  }
};

}  // namespace ctcfast::CTCFAST_BUILD
