// The posteriors that `forward` saves for `write_grad`: (blocks, columns, kBlock), in the loss's dtype.
#pragma once

#include "target.hpp"

namespace ctcfast::CTCFAST_BUILD {

class State {
 public:
  State(const Item& item, const Target& target)
      : data_(reinterpret_cast<Real*>(item.state)), columns_(target.columns) {}

  // An item that needs more precision than its state has saves only this mark, and is computed anew.
  static void leave_out(const Item& item) { *reinterpret_cast<Real*>(item.state) = -1; }
  static bool is_left_out(const Item& item) { return item.frames && *reinterpret_cast<Real*>(item.state) < 0; }

  void save(Span strip, const Vec* posteriors) const {
    for (Index k = 0; k < columns_; ++k) store<Real>(at(strip, k), posteriors[k]);
  }

  void restore(Span strip, Vec* posteriors) const {
    for (Index k = 0; k < columns_; ++k) posteriors[k] = load<Real>(at(strip, k));
  }

 private:
  Real* at(Span strip, Index column) const {
    return data_ + (strip.begin / kBlock * columns_ + column) * kBlock + strip.begin % kBlock;
  }

  Real* data_;
  Index columns_;
};

}  // namespace ctcfast::CTCFAST_BUILD
