// One frame's posteriors as fixed-point shares of the total: from the lattice, or from the saved state.

// Calls add(class, share) for this thread's cells.
struct LatticeShares {
  const Item& item;
  const Cells<Real>*alpha, *beta;
  const int reference;

  __device__ LatticeShares(const Item& item, Index frame)
      : item(item), alpha(item.call.alpha + start(item, frame)),
        beta(item.call.beta + start(item, item.frames - 1 - frame)),
        reference(item.call.totals[item.index].exponent - (8 * int(sizeof(Fixed)) - 3)) {}

  __device__ Fixed blank(int position) const {
    return share(alpha[position].blank, beta[item.length - position].blank);
  }
  __device__ Fixed label(int position) const {
    return share(alpha[position].label, beta[item.length - 1 - position].label);
  }

  template <class Team, class Add>
  __device__ void for_each(Add add) const {
    Fixed blanks = 0;
    for (int position = Team::rank(); position <= item.length; position += Team::kSize) {
      blanks += blank(position);
      if (position < item.length) add(item.label(position), label(position));
    }
    add(item.call.blank, blanks);
  }

 private:
  static __device__ Index start(const Item& item, Index time) {
    return item.call.table_starts[item.index] + time * (item.length + 1);
  }
  __device__ Fixed share(Scaled<Real> a, Scaled<Real> b) const { return Fixed((a * b).over(reference) + Real(0.5)); }
};

// Classes that a team adds up at once: 16 KB of shared memory for a block, whatever the number of classes.
template <class Team>
constexpr unsigned kChunk = Team::kSize * 64 / sizeof(Fixed);

template <class Team>
__device__ Pack<Fixed>* shared_sums() {
  __shared__ Pack<Fixed> packs[kChunk<Block> / kPack];
  return packs + Team::index_in_block() * (kChunk<Team> / kPack);
}

// Adds the shares by class, and calls use(first class, sums, the frame's total) for each of this thread's packs.
template <class Team, class Shares, class Use>
__device__ void add_by_class(const Shares& shares, unsigned classes, Use use) {
  Pack<Fixed>* const packs = shared_sums<Team>();
  Fixed total = 0;
  for (unsigned begin = 0; begin < classes; begin += kChunk<Team>) {
    const unsigned end = min(begin + kChunk<Team>, classes);
    for_each_pack<Team>(begin, end, [&](unsigned first) { packs[(first - begin) / kPack] = {}; });
    Team::sync();
    Fixed mine = 0;
    shares.template for_each<Team>([&](unsigned c, Fixed share) {
      mine += share;
      if (share && begin <= c && c < end) atomicAdd(&packs[(c - begin) / kPack][c % kPack], share);
    });
    if (begin == 0) total = Team::sum(mine);
    Team::sync();
    for_each_pack<Team>(begin, end, [&](unsigned first) {
      const Pack<Fixed> sums = packs[(first - begin) / kPack];
      use(first, sums, total);
    });
  }
}

// The state of a frame is a share for each class, or if that is fewer, for each label and then for all the blanks.
struct SavedShares {
  const Item& item;
  const bool by_class;
  const int count;
  Fixed* const shares;

  __device__ SavedShares(const Item& item, Index frame)
      : item(item), by_class(item.call.classes <= item.length), count(min(item.call.classes, item.length + 1)),
        shares(item.call.state + item.call.state_starts[item.index] + frame * count) {}

  template <class Team>
  __device__ void save(const LatticeShares& lattice) const {
    if (by_class) {
      add_by_class<Team>(lattice, count, [&](unsigned first, const Pack<Fixed>& sums, Fixed) {
#pragma unroll
        for (int i = 0; i < kPack; ++i)
          if (first + i < count) shares[first + i] = sums[i];
      });
      return;
    }
    Fixed blanks = 0;
    for (int position = Team::rank(); position < count; position += Team::kSize) {
      blanks += lattice.blank(position);
      if (position < item.length) shares[position] = lattice.label(position);
    }
    blanks = Team::sum(blanks);
    if (Team::rank() == 0) shares[item.length] = blanks;
  }

  template <class Team, class Add>
  __device__ void for_each(Add add) const {
    for (int i = Team::rank(); i < count; i += Team::kSize)
      add(by_class ? i : i < item.length ? item.label(i) : item.call.blank, shares[i]);
  }
};
