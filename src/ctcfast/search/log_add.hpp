// The sum of two probabilities that are given as logarithms. A search takes one for each hypothesis in each frame.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

#include "id_table.hpp"

namespace ctcfast::search {

constexpr double kImpossible = -INFINITY;

inline double only_if(bool is_possible, double score) { return score + either(is_possible, 0.0, kImpossible); }

// log(1 + e^-x) as a Taylor series about each eighth of x, which is within 3e-11. The library's functions take five
// times as long, and a branch around them would be unpredictable.
class LogOnePlusExp {
 public:
  LogOnePlusExp() {
    for (int at = 0; at < kEnd * kSteps; ++at) {
      const double e = std::exp(-(at + 0.5) / kSteps), p = e / (1 + e), v = p * (1 - p), skew = 1 - 2 * p;
      series_[at] = {std::log1p(e), -p, v / 2, -v * skew / 6, v * (1 - 6 * v) / 24, -v * skew * (1 - 12 * v) / 120};
    }
  }

  // It is 0 for NaN, which is the distance between two impossible scores.
  double operator()(double x) const {
    const double steps = std::min<double>(kEnd, x) * kSteps;
    const int at = int(steps);
    const double d = (steps - at - 0.5) / kSteps, square = d * d;
    const std::array<double, 6>& c = series_[at];
    return c[0] + c[1] * d + square * (c[2] + c[3] * d + square * (c[4] + c[5] * d));
  }

 private:
  static constexpr int kEnd = 32, kSteps = 8;

  std::array<std::array<double, 6>, kEnd * kSteps + 1> series_{};
};

inline const LogOnePlusExp log_one_plus_exp;

inline double log_add(double a, double b) { return std::max(a, b) + log_one_plus_exp(std::abs(a - b)); }

}  // namespace ctcfast::search
