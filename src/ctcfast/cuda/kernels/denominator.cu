// The softmax's denominator.

// A frame's highest score and its sum of exp(score - highest). The sum is NaN for a frame that holds NaN or
// +infinity, or only -infinity.
struct Denominator {
  double highest, sum;
};

// exp(x) for x <= 0, within a few roundings of 1: enough for the terms of a softmax. In float, two instructions.
__device__ inline float exp_of_gap(float x) { return exp2(x * 1.44269504f); }
__device__ inline double exp_of_gap(double x) { return exp(x); }

// Which thread holds a class depends on the row's address, and the bits of the sum may not. So each term, which is
// in [0, 1], is split into two integers, and those are added. Adding a constant leaves the integer in a mantissa.
class ExactSum {
 public:
  __device__ void add(Real term) {
    const Real rounded = term + 2, rest = term - (rounded - 2);
    high_ += bits_of(rounded) - bits_of(Real(2));
    low_ += bits_of(rest + 3 * kUnit) - bits_of(3 * kUnit);
  }

  // A chunk is short enough for these sums to fit.
  template <class Team>
  __device__ double total() const {
    using Unsigned = unsigned long long;
    if constexpr (sizeof(Real) == 4) return Team::sum((Index(high_) << 22) + int(low_)) * 0x1p-44;
    else return (Team::sum(Unsigned(high_)) + Index(Team::sum(Unsigned(low_))) * 0x1p-51) * 0x1p-51;
  }

 private:
  static constexpr Real kUnit = sizeof(Real) == 4 ? 0x1p-22 : 0x1p-51;  // of `high_`; that of `low_` is its square

  Fixed high_ = 0, low_ = 0;
};

// Goes from the row's last chunk, which it has to hold, to its first.
template <class Scores>
__device__ Denominator find_denominator(Scores& row) {
  using Team = typename Scores::Members;
  Real highest = -infinity();
  double sum = 0;
  do {
    Real mine = highest;
    row.for_each([&](Real score) { mine = fmax(mine, nan_as_infinity(score)); });
    const Real before = highest;
    highest = Team::highest(mine);
    if (fabs(highest) < infinity()) {
      ExactSum terms;
      row.for_each([&](Real score) { terms.add(exp_of_gap(score - highest)); });
      sum = terms.total<Team>() + (Scores::kHasChunks ? sum * exp_of_gap(before - highest) : 0);
    }
  } while (row.load_previous());
  return {highest, fabs(highest) < infinity() ? sum : not_a_number()};
}
