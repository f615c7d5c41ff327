// Reading and writing the classes of one frame, whatever their strides.

// A thread takes 16 bytes of adjacent classes at a time. Which classes those are doesn't depend on the row's
// address, so neither do the bits of a sum over the row.
constexpr int kPack = 16 / sizeof(Stored);

template <class T>
struct alignas(16) Pack {
  T values[kPack];

  __device__ T& operator[](int i) { return values[i]; }
  __device__ const T& operator[](int i) const { return values[i]; }

  template <class Other>
  __device__ Pack<Other> as() const {
    Pack<Other> result;
#pragma unroll
    for (int i = 0; i < kPack; ++i) result[i] = Other(values[i]);
    return result;
  }
};

// Calls body(first class) for each of this thread's packs.
template <class Team, class Body>
__device__ void for_each_pack(unsigned begin, unsigned end, Body body) {
#pragma unroll 1
  for (unsigned first = begin + Team::rank() * kPack; first < end; first += Team::kSize * kPack) body(first);
}

struct Row {
  char* data;
  Index stride;
  unsigned classes;

  __device__ Stored& operator[](unsigned c) const { return *reinterpret_cast<Stored*>(data + c * stride); }

  // Classes past the end read as -infinity.
  __device__ Pack<Real> read(unsigned first) const {
    if (first + kPack <= packed_classes()) return read_whole(first);
    Pack<Real> pack;
#pragma unroll
    for (int i = 0; i < kPack; ++i) pack[i] = first + i < classes ? Real((*this)[first + i]) : -infinity();
    return pack;
  }

  __device__ void write(unsigned first, const Pack<Real>& pack) const {
    if (first + kPack <= packed_classes()) {
      *whole(first) = pack.as<Stored>();
      return;
    }
#pragma unroll
    for (int i = 0; i < kPack; ++i)
      if (first + i < classes) (*this)[first + i] = Stored(pack[i]);
  }

  // Calls body(values) for each of this thread's packs. The first loop has no branch, so its loads overlap.
  template <class Team, class Body>
  __device__ void stream(Body body) const {
    constexpr unsigned kRound = Team::kSize * kPack;
    const int rounds = packed_classes() / kRound;
#pragma unroll 4
    for (int round = 0; round < rounds; ++round) body(read_whole(round * kRound + Team::rank() * kPack));
    for_each_pack<Team>(rounds * kRound, classes, [&](unsigned first) { body(read(first)); });
  }

  template <class Team>
  __device__ void fill(Real value) const {
    Pack<Real> pack;
#pragma unroll
    for (int i = 0; i < kPack; ++i) pack[i] = value;
    for_each_pack<Team>(0, classes, [&](unsigned first) { write(first, pack); });
  }

 private:
  __device__ unsigned packed_classes() const { return stride == sizeof(Stored) && Index(data) % 16 == 0 ? classes : 0; }
  __device__ Pack<Stored>* whole(unsigned first) const { return reinterpret_cast<Pack<Stored>*>(data) + first / kPack; }
  __device__ Pack<Real> read_whole(unsigned first) const {
    const Pack<Stored> pack = *whole(first);
    return pack.as<Real>();
  }
};

// A frame's highest score and its sum of exp(score - highest). The sum is NaN for a frame that holds NaN or
// +infinity, or only -infinity.
struct Denominator {
  double highest, sum;
};

// exp(x) for x <= 0, within a few roundings of 1: enough for the terms of a softmax. In float, two instructions.
__device__ inline float exp_of_gap(float x) { return exp2(x * 1.44269504f); }
__device__ inline double exp_of_gap(double x) { return exp(x); }

template <class Team>
__device__ Denominator find_denominator(const Row& row) {
  Real highest = -infinity();
  row.stream<Team>([&](const Pack<Real>& scores) {
#pragma unroll
    for (int i = 0; i < kPack; ++i) highest = fmax(highest, scores[i]);
  });
  highest = Team::highest(highest);
  double sum = 0;
  row.stream<Team>([&](const Pack<Real>& scores) {
    Real part = exp_of_gap(scores[0] - highest);
#pragma unroll
    for (int i = 1; i < kPack; ++i) part += exp_of_gap(scores[i] - highest);
    sum += part;
  });
  return {highest, Team::sum(sum)};
}
