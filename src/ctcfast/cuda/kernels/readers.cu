// How a sweep gets its emissions: from the table that `emit` wrote, or from the logits.

// The frames from one barrier, and one renormalisation, to the next. Two steps' emissions have to fit the registers.
template <class Number>
constexpr int kStep = kMostStep * 8 / sizeof(Number);

// A thread's emissions in one step. Lane f holds the blank's of the step's frame f.
// Past the item's last frame only the blank is possible, and it is certain. So the last blank ends up with the total.
template <class Number>
struct Emissions {
  Number label[kStep<Number>], blank;
};

// The frames of one step, in the order in which the sweep takes them.
struct StepFrames {
  int first;
  const int direction, counted;

  __device__ int operator[](int f) const { return first + f * direction; }
  __device__ bool has(int f) const { return unsigned((*this)[f]) < unsigned(counted); }
};

// at + rows * pitch, in a form that takes one instruction.
template <class T>
__device__ T* rows_on(T* at, int rows, int pitch) {
  return (T*)((char*)at + Index(pitch) * (rows * int(sizeof(T))));
}

// Each reader serves one position of the target. `fetch` starts to load a step, and `emissions` waits for that.
template <class T>
class TableReader {
 public:
  using Number = Scaled<T>;

  __device__ TableReader(const Item& item, int position, const StepFrames& frames)
      : pitch_(frames.direction * item.slots()), label_(item.emissions<T>(frames.first) + item.slot_of(position)),
        to_blank_(item.blank_slot() - item.slot_of(position) + Warp::rank() % kFrames * pitch_) {}

  __device__ void fetch(const StepFrames& frames) {
    if (frames.has(0) && frames.has(kFrames - 1)) {
      fetched_.blank = label_[to_blank_];
#pragma unroll
      for (int f = 0; f < kFrames; ++f) fetched_.label[f] = *rows_on(label_, f, pitch_);
    } else {
      fetched_.blank = frames.has(Warp::rank() % kFrames) ? label_[to_blank_] : Number::one();
#pragma unroll
      for (int f = 0; f < kFrames; ++f)
        fetched_.label[f] = frames.has(f) ? *rows_on(label_, f, pitch_) : Number::zero();
    }
    label_ = rows_on(label_, kFrames, pitch_);
  }

  __device__ Emissions<Number> emissions(const StepFrames&) const { return fetched_; }

 private:
  static constexpr int kFrames = kStep<Number>;

  const int pitch_;
  const Number* label_;
  const int to_blank_;
  Emissions<Number> fetched_;
};

// A class's score in a frame, and that frame's shift.
struct Logit {
  Real score, shift;

  // A frame that doesn't count reads as the item's last.
  static __device__ Logit at(const Item& item, int frame, unsigned c) {
    frame = min(unsigned(frame), unsigned(item.frames - 1));
    return {Real(item.call.row(item.logits, frame)[c]), item.call.shifts[item.frame_index(frame)]};
  }
};

// With the bits that the table would have. The first argument only chooses the type.
template <class T>
__device__ Scaled<T> emission_as(Scaled<T>, Logit logit, Real dither) {
  return emission<T>(logit.score, logit.shift, dither);
}

template <class Value>
class LogitReader {
 public:
  using Number = Value;

  __device__ LogitReader(const Item& item, int position, const StepFrames&)
      : item_(item), class_(item.class_at(position)) {}

  __device__ void fetch(const StepFrames& frames) {
    blank_ = Logit::at(item_, frames[Warp::rank() % kFrames], item_.call.blank);
#pragma unroll
    for (int f = 0; f < kFrames; ++f) scores_[f] = Logit::at(item_, frames[f], class_).score;
  }

  __device__ Emissions<Number> emissions(const StepFrames& frames) const {
    const auto convert = [&](int f, Logit logit, Number in_padding) {
      return select(frames.has(f), emission_as(in_padding, logit, dither(frames[f], frames.counted)), in_padding);
    };
    Emissions<Number> p;
    const Logit blank = {item_.call.lacks_blank ? -infinity() : blank_.score, blank_.shift};
    p.blank = convert(Warp::rank() % kFrames, blank, Number::one());
#pragma unroll
    for (int f = 0; f < kFrames; ++f) p.label[f] = convert(f, {scores_[f], shuffled(blank_.shift, f)}, Number::zero());
    return p;
  }

 private:
  static constexpr int kFrames = kStep<Number>;

  const Item& item_;
  const unsigned class_;
  Real scores_[kFrames];
  Logit blank_;  // of frame f in lane f
};
