// A model that another library holds, and that is asked through a callback. Its context is the last words, oldest
// first.
#pragma once

#include <mutex>

#include "language_model.hpp"

namespace ctcfast::search {

struct ModelFailed {};

class ForeignModel final : public LanguageModel {
 public:
  // Gives the score and the length of the n-gram that it came from. False means that it failed.
  using Ask = bool (*)(void* owner, const Id* context, int size, Id word, float* score, int* length);

  ForeignModel(Ask ask, void* owner, int model_order, const std::vector<std::string>& all_words,
               const std::vector<float>& unigrams)
      : ask_(ask), owner_(owner), unigrams_(unigrams), cache_(1 << 16) {
    order = model_order;
    for (const std::string& word : all_words) words.add(word);
    unknown = words.find("<unk>");
    end = words.find("</s>");
    start[0] = order > 1 ? words.find("<s>") : kNone;
    if (unigrams_[unknown] <= kNever) unknown_shift_ = estimate_unknown() - unigrams_[unknown];
    unknown_score = unigrams_[unknown] += unknown_shift_;
  }

  float next(Context& context, Id word) const override {
    int size = int(std::find(context.begin(), context.end(), kNone) - context.begin());
    const Answer answer = look_up(context, size, word);
    Id recent[std::tuple_size_v<Context> + 1];
    std::copy_n(context.begin(), size, recent);
    recent[size++] = word;
    const int kept = std::min({answer.length, order - 1, size});
    context = kNoContext;
    std::copy_n(recent + size - kept, kept, context.begin());
    return word == unknown ? answer.score + unknown_shift_ : answer.score;
  }

  float unigram(Id word) const override { return unigrams_[word]; }

 private:
  struct Answer {
    Context context;
    Id word = kNone;
    float score;
    int length;
  };

  // The callback takes the GIL, and a search asks the same thing on frame after frame.
  Answer look_up(const Context& context, int size, Id word) const {
    Hash hash = mix(0, word);
    for (int i = 0; i < size; ++i) hash = mix(hash, context[i]);
    Answer& cached = cache_[hash % cache_.size()];
    std::unique_lock lock(mutex_);
    if (cached.word == word && cached.context == context) return cached;
    lock.unlock();
    Answer answer{context, word, 0, 0};
    if (!ask_(owner_, context.data(), size, word, &answer.score, &answer.length)) throw ModelFailed();
    lock.lock();
    return cached = answer;
  }

  const Ask ask_;
  void* const owner_;
  std::vector<float> unigrams_;
  float unknown_shift_ = 0;
  mutable std::vector<Answer> cache_;
  mutable std::mutex mutex_;
};

}  // namespace ctcfast::search
