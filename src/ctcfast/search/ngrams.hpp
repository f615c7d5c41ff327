// A back-off n-gram model in memory.
//
// The n-grams form a tree that is read from the last word backwards: the parent of "a b c" is "b c". So one walk
// finds the longest n-gram that ends in a word, and a context is a single node, whose ancestors are the contexts that
// it backs off to. Node w is the unigram of word w. The hash table finds a node by all of its words.
#pragma once

#include <cmath>

#include "language_model.hpp"

namespace ctcfast::search {

class NGrams final : public LanguageModel {
 public:
  static constexpr int kMostOrder = 64;

  float next(Context& context, Id word) const override {
    prefetch(context, word);
    Id contexts[kMostOrder];  // longest first
    int count = 0;
    for (Id node = context[0]; node != kNone; node = grams_[node].rest) contexts[count++] = node;

    // Each length's hash is known in advance, so their cache misses overlap.
    Hash hashes[kMostOrder + 1];
    hashes[count] = hash_of(word);
    for (int at = count; at--;) {
      hashes[at] = mix(hashes[at + 1], grams_[contexts[at]].first);
      prefetch_gram(hashes[at]);
    }

    Id node = word;
    float score = grams_[node].score, backoff = 0;
    const Id last = context[kLast];
    context = grams_[node].is_context ? Context{node, word, kNone, kNone, kNone} : kNoContext;
    while (count--) {
      const Gram& longer = grams_[contexts[count]];
      if (node != kNone) node = find(hashes[count], node, longer.first);
      if (node != kNone && grams_[node].is_context) context = {node, word, last, kNone, kNone};
      if (node != kNone && !std::isnan(grams_[node].score)) {
        score = grams_[node].score;
        backoff = 0;
      } else {
        backoff += longer.backoff;
      }
    }
    return score + backoff;
  }

  void prefetch(const Context& context, Id word) const override {
    const Hash bigram = mix(hash_of(word), context[kLast]);
    __builtin_prefetch(&grams_[word]);
    table_.prefetch(bigram);
    table_.prefetch(mix(bigram, context[kLast + 1]));
  }

  float unigram(Id word) const override { return grams_[word].score; }

  void reserve(std::size_t count) {
    reserve_huge(grams_, count);
    table_.reserve(count, HashOf{grams_});
  }

  // All unigrams come before the other n-grams.
  Id add_unigram(std::string_view word, float score, float backoff) {
    const Id id = words.add(word);
    return add(hash_of(id), kNone, id, score, backoff);
  }

  void end_unigrams() {
    unknown = words.find("<unk>") != kNone ? words.find("<unk>") : words.find("<UNK>");
    if (unknown == kNone) unknown = add_unigram("<unk>", kNever, 0);
    if (grams_[unknown].score <= kNever) grams_[unknown].score = estimate_unknown();
    unknown_score = grams_[unknown].score;
    start[0] = start[kLast] = order > 1 ? words.find("<s>") : kNone;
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
    Hash hashes[Batch::kSize];
    find_all(batch, 0, contexts, hashes);
    find_all(batch, 1, rests, hashes);
    for (int i = 0; i < batch.size; ++i) table_.prefetch(hashes[i] = mix(hashes[i], batch.words[i][0]));
    for (int i = 0; i < batch.size; ++i) {
      const Id* gram = batch.words[i];
      if (rests[i] == kNone) rests[i] = fill_in(gram + 1, length - 1);
      if (contexts[i] == kNone) contexts[i] = fill_in(gram, length - 1);
      if (find(hashes[i], rests[i], gram[0]) != kNone) continue;
      add(hashes[i], rests[i], gram[0], batch.scores[i], batch.backoffs[i]);
      grams_[contexts[i]].is_context = true;
    }
  }

 private:
  // A context is its node, and then that node's last word and the one before it, which `prefetch` goes by.
  static constexpr int kLast = 1;

  struct Gram {
    Id rest;            // the node of all its words but the first,
    Id first : 31;      // and that word
    Id is_context : 1;  // whether the node can change a later word's score
    float score;        // NaN if the n-gram is only here because a longer one needs it
    float backoff;
  };

  // That of a longer n-gram is `mix` of its rest's and its first word.
  static Hash hash_of(Id word) { return mix(0, word); }

  struct HashOf {
    const std::vector<Gram>& grams;
    Hash operator()(Id id) const {
      return grams[id].rest == kNone ? hash_of(id) : mix((*this)(grams[id].rest), grams[id].first);
    }
  };

  Id find(Hash hash, Id rest, Id first) const {
    return table_.find(hash, [&](Id id) { return grams_[id].rest == rest && grams_[id].first == first; });
  }

  void prefetch_gram(Hash hash) const {
    table_.find(hash, [&](Id id) { return __builtin_prefetch(&grams_[id]), true; });
  }

  Id add(Hash hash, Id rest, Id first, float score, float backoff) {
    grams_.push_back({rest, first, backoff != 0, score, backoff});
    return table_.add(hash, HashOf{grams_});
  }

  // The node of each n-gram's n - 1 words from `offset` on, or kNone, and their hash.
  void find_all(const Batch& batch, int offset, Id* nodes, Hash* hashes) const {
    const int last = offset + batch.length - 2;
    for (int i = 0; i < batch.size; ++i) hashes[i] = hash_of(nodes[i] = batch.words[i][last]);
    for (int at = last - 1; at >= offset; --at) {
      for (int i = 0; i < batch.size; ++i) table_.prefetch(hashes[i] = mix(hashes[i], batch.words[i][at]));
      for (int i = 0; i < batch.size; ++i) prefetch_gram(hashes[i]);
      for (int i = 0; i < batch.size; ++i)
        if (nodes[i] != kNone) nodes[i] = find(hashes[i], nodes[i], batch.words[i][at]);
    }
  }

  // Pruning can leave a model with "a b c" but without "a b" or "b c".
  Id fill_in(const Id* gram, int length) {
    if (length == 1) return gram[0];
    const Id rest = fill_in(gram + 1, length - 1);
    const Hash hash = mix(HashOf{grams_}(rest), gram[0]);
    if (const Id found = find(hash, rest, gram[0]); found != kNone) return found;
    const Id context = fill_in(gram, length - 1);
    grams_[context].is_context = true;
    return add(hash, rest, gram[0], NAN, 0);
  }

  std::vector<Gram> grams_;
  IdTable table_;
};

}  // namespace ctcfast::search
