// One frame's posteriors, which `replay` has saved by slot as fixed-point shares of the total, added up by class.

// For each of a block's teams, a sum for each class that it holds, and one pack more.
extern __shared__ Pack<Fixed> shared_packs[];

// The shares of a chunk of classes, added up in shared memory. `lead` aligns them as the row's packs are.
template <class Team>
class ClassSums {
 public:
  __device__ explicit ClassSums(int lead) : lead_(lead) {}

  // Gives the sum of this thread's shares, whatever their class.
  __device__ Fixed add(const Item& item, Index frame, unsigned begin) const {
    const unsigned count = min(item.call.classes - begin, HeldRow<Team>::capacity());
    for (unsigned pack = Team::rank(); pack * kPack < lead_ + count; pack += Team::size()) packs()[pack] = {};
    Team::sync();
    Fixed mine = 0;
    const Fixed* const shares = item.saved_shares(frame);
    for (int slot = Team::rank(); slot < item.slots(); slot += Team::size()) {
      const unsigned c = item.class_in(slot);
      const Fixed share = shares[slot];
      mine += share;
      if (share && c - begin < count) atomicAdd(at(c - begin), share);
    }
    Team::sync();
    return mine;
  }

  template <int kSize>
  __device__ Pack<Fixed, kSize> read(int first) const {
    return *reinterpret_cast<Pack<Fixed, kSize>*>(at(first));
  }

 private:
  static __device__ Pack<Fixed>* packs() {
    return shared_packs + Team::index_in_block() * (HeldRow<Team>::capacity() / kPack + 1);
  }
  __device__ Fixed* at(int c) const { return reinterpret_cast<Fixed*>(packs()) + lead_ + c; }

  const int lead_;
};
