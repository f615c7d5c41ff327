// Reading and writing the classes of one frame, whatever their address and stride.

struct Row {
  char* data;
  Index stride;
  unsigned classes;

  __device__ Stored& operator[](unsigned c) const { return *reinterpret_cast<Stored*>(data + c * stride); }

  template <class Team>
  __device__ void fill(Real value) const {
    for (unsigned c = Team::rank(); c < classes; c += Team::size()) (*this)[c] = Stored(value);
  }
};

// The classes in 16 bytes, which is the most that a thread can load or store at once.
constexpr int kPack = 16 / sizeof(Stored);

template <class T, int kSize = kPack>
struct alignas(kSize == kPack ? 16 : sizeof(T)) Pack {
  static constexpr int size = kSize;
  T values[kSize];

  __device__ T& operator[](int i) { return values[i]; }
  __device__ const T& operator[](int i) const { return values[i]; }
};

// The three kinds of team that take a row. The first two take only a plain one: it fits their registers, its classes
// are adjacent, and the logits' row and the gradient's are aligned alike. That saves them about 40 registers.
template <class Members, int kBytes, bool kAny>
struct RowTeam : Members {
  static constexpr int kHeld = kBytes / sizeof(Real);  // classes in each thread's registers
  static constexpr bool kTakesAnyRow = kAny;
};
using ByWarp = RowTeam<Warp, kBytesHeldInWarp, false>;
using ByBlock = RowTeam<Block, kBytesHeldInBlock, false>;
using InChunks = RowTeam<Block, kBytesHeldInBlock, true>;

// A row in its team's registers, so that it is fetched once. A longer one is held a chunk at a time.
// A chunk is whole packs at aligned addresses, and the few classes at its two ends, of which a thread takes one.
template <class Team>
class HeldRow {
 public:
  using Members = Team;
  static constexpr bool kHasChunks = Team::kTakesAnyRow;

  static __device__ unsigned capacity() { return Team::size() * Team::kHeld; }

  // A row that isn't read only lends its alignment.
  __device__ HeldRow(const Row& row, bool is_read)
      : row_(row), is_read_(is_read), head_(row.stride == sizeof(Stored) ? -Index(row.data) / kSize & (kPack - 1) : 0) {
    load(Team::kTakesAnyRow ? (row.classes - 1) / capacity() * capacity() : 0);
  }

  __device__ unsigned begin() const { return begin_; }

  // Each gives whether there is such a chunk. A new HeldRow holds the last.
  __device__ bool load_previous() { return Team::kTakesAnyRow && begin_ > 0 && (load(begin_ - capacity()), true); }
  __device__ bool load_next() {
    return Team::kTakesAnyRow && begin_ + capacity() < row_.classes && (load(begin_ + capacity()), true);
  }

  // What to add to a chunk's classes so that its packs start at multiples of kPack.
  __device__ int lead() const { return kPack - head_; }

  // Calls body(score) for this thread's classes of the chunk.
  template <class Body>
  __device__ void for_each(Body body) const {
    for_each_pack([&](int, int k) {
#pragma unroll
      for (int i = 0; i < kPack; ++i) body(Real(packs_[k][i]));
    });
    if (end_class() < count_) body(Real(end_[0]));
  }

  // Writes map(first class within the chunk, scores) to the same classes of another row, or of this one.
  template <class Map>
  __device__ void write(const Row& out, Map map) const {
    const bool is_whole = is_packed(out);
    for_each_pack([&](int first, int k) {
      const Pack<Stored> values = map(first, packs_[k]);
      if (is_whole) {
        *pack_at(out, first) = values;
      } else {
#pragma unroll
        for (int i = 0; i < kPack; ++i) out[begin_ + first + i] = values[i];
      }
    });
    if (end_class() < count_) out[begin_ + end_class()] = map(end_class(), end_)[0];
  }

 private:
  static constexpr int kSize = sizeof(Stored), kPacks = Team::kHeld / kPack;

  __device__ void load(unsigned begin) {
    begin_ = begin, count_ = min(row_.classes - begin, capacity());
    if (!is_read_) return;
    if (is_packed(row_)) {
      for_each_pack([&](int first, int k) { packs_[k] = *pack_at(row_, first); });
    } else {
      for_each_pack([&](int first, int k) {
#pragma unroll
        for (int i = 0; i < kPack; ++i) packs_[k][i] = row_[begin_ + first + i];
      });
    }
    if (end_class() < count_) end_[0] = row_[begin_ + end_class()];
  }

  template <class Body>
  __device__ void for_each_pack(Body body) const {
#pragma unroll
    for (int k = 0; k < kPacks; ++k) {
      const int first = head_ + (k * Team::size() + Team::rank()) * kPack;
      if (first + kPack <= count_) body(first, k);
    }
  }

  __device__ int end_class() const {
    return Team::rank() < head_ ? Team::rank() : Team::rank() + (max(count_ - head_, 0) & -kPack);
  }

  __device__ bool is_packed(const Row& row) const {
    return !Team::kTakesAnyRow || (row.stride == kSize && (Index(row.data) + head_ * kSize) % 16 == 0);
  }
  __device__ Pack<Stored>* pack_at(const Row& row, int first) const {
    return reinterpret_cast<Pack<Stored>*>(reinterpret_cast<Stored*>(row.data) + begin_ + first);
  }

  const Row row_;
  const bool is_read_;
  const int head_;  // the classes before the first pack
  unsigned begin_;
  int count_;
  Pack<Stored> packs_[kPacks] = {};
  Pack<Stored, 1> end_ = {};
};
