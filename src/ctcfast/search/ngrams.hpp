// A back-off n-gram model in memory.
//
// The n-grams form a tree that is read from the last word backwards: the parent of "a b c" is "b c". So one walk
// finds the longest n-gram that ends in a word, and a context is a single node, whose ancestors are the contexts that
// it backs off to. Node w is the unigram of word w.
#pragma once

#include <cmath>

#include "language_model.hpp"

namespace ctcfast::search {

class NGrams final : public LanguageModel {
 public:
  static constexpr int kMostOrder = 64;

  float next(Context& context, Id word) const override {
    Id contexts[kMostOrder];  // longest first
    int count = 0;
    for (Id node = context[0]; node != kNone; node = grams_[node].rest) contexts[count++] = node;

    Id node = word;
    float score = grams_[node].score, backoff = 0;
    context[0] = is_context_[node] ? node : kNone;
    while (count--) {
      const Gram& longer = grams_[contexts[count]];
      if (node != kNone) node = find(node, longer.first);
      if (node != kNone && is_context_[node]) context[0] = node;
      if (node != kNone && !std::isnan(grams_[node].score)) {
        score = grams_[node].score;
        backoff = 0;
      } else {
        backoff += longer.backoff;
      }
    }
    return score + backoff;
  }

  float unigram(Id word) const override { return grams_[word].score; }

  void reserve(std::size_t count) {
    reserve_huge(grams_, count);
    table_.reserve(count, HashOf{grams_});
  }

  // All unigrams come before the other n-grams.
  Id add_unigram(std::string_view word, float score, float backoff) {
    return add(kNone, words.add(word), score, backoff);
  }

  void end_unigrams() {
    unknown = words.find("<unk>") != kNone ? words.find("<unk>") : words.find("<UNK>");
    if (unknown == kNone) unknown = add_unigram("<unk>", kNever, 0);
    if (grams_[unknown].score <= kNever) grams_[unknown].score = estimate_unknown();
    unknown_score = grams_[unknown].score;
    start[0] = order > 1 ? words.find("<s>") : kNone;
    end = words.find("</s>");
  }

  // N-grams of one size. Taking many at once lets their cache misses overlap.
  struct Batch {
    static constexpr int kSize = 128;

    int size = 0, length = 0;
    Id words[kSize][kMostOrder];
    float scores[kSize], backoffs[kSize];
  };

  // It leaves out those that the model has already.
  void add_all(const Batch& batch) {
    const int length = batch.length;
    Id rests[Batch::kSize], contexts[Batch::kSize];
    find_all(batch, 1, rests);
    find_all(batch, 0, contexts);
    for (int i = 0; i < batch.size; ++i) table_.prefetch(hash(rests[i], batch.words[i][0]));
    for (int i = 0; i < batch.size; ++i) {
      const Id* gram = batch.words[i];
      if (rests[i] == kNone) rests[i] = fill_in(gram + 1, length - 1);
      if (contexts[i] == kNone) contexts[i] = fill_in(gram, length - 1);
      if (find(rests[i], gram[0]) != kNone) continue;
      add(rests[i], gram[0], batch.scores[i], batch.backoffs[i]);
      is_context_[contexts[i]] = true;
    }
  }

 private:
  struct Gram {
    Id rest, first;  // the node of all its words but the first, and that word
    float score;     // NaN if the n-gram is only here because a longer one needs it
    float backoff;
  };

  static Hash hash(Id rest, Id first) { return mix(0, pair_of(rest, first)); }

  struct HashOf {
    const std::vector<Gram>& grams;
    Hash operator()(Id id) const { return hash(grams[id].rest, grams[id].first); }
  };

  Id find(Id rest, Id first) const {
    return table_.find(hash(rest, first), [&](Id id) { return grams_[id].rest == rest && grams_[id].first == first; });
  }

  Id add(Id rest, Id first, float score, float backoff) {
    grams_.push_back({rest, first, score, backoff});
    is_context_.push_back(backoff != 0);
    return table_.add(hash(rest, first), HashOf{grams_});
  }

  // The node of each n-gram's n - 1 words from `offset` on, or kNone.
  void find_all(const Batch& batch, int offset, Id* nodes) const {
    const auto prefetch_gram = [&](Id id) { return __builtin_prefetch(&grams_[id]), true; };
    const int last = offset + batch.length - 2;
    for (int i = 0; i < batch.size; ++i) nodes[i] = batch.words[i][last];
    for (int at = last - 1; at >= offset; --at) {
      for (int i = 0; i < batch.size; ++i) table_.prefetch(hash(nodes[i], batch.words[i][at]));
      for (int i = 0; i < batch.size; ++i) table_.find(hash(nodes[i], batch.words[i][at]), prefetch_gram);
      for (int i = 0; i < batch.size; ++i)
        if (nodes[i] != kNone) nodes[i] = find(nodes[i], batch.words[i][at]);
    }
  }

  // Pruning can leave a model with "a b c" but without "a b" or "b c".
  Id fill_in(const Id* gram, int length) {
    if (length == 1) return gram[0];
    const Id rest = fill_in(gram + 1, length - 1);
    if (const Id found = find(rest, gram[0]); found != kNone) return found;
    const Id context = fill_in(gram, length - 1);
    is_context_[context] = true;
    return add(rest, gram[0], NAN, 0);
  }

  std::vector<Gram> grams_;
  std::vector<bool> is_context_;  // whether the node can change a later word's score
  IdTable table_;
};

}  // namespace ctcfast::search
