// The tokens on the best paths of all hypotheses, as a tree. What they all share is settled, and leaves the tree.
#pragma once

#include "id_table.hpp"
#include "simd/kernels.hpp"

namespace ctcfast::search {

struct Emission {
  int label;
  Id word;  // whose pronunciation it ends, or kNone
  Index start, end;
  double probabilities;  // of its frames, summed

  Token token() const { return {label, start, end, probabilities / double(end - start)}; }
};

class Trace {
 public:
  std::vector<Emission> settled;

  Trace() { nodes_.reserve(2 * kSlack); }

  // Here and below, kNone is the path that has only settled tokens.
  Id add(Id previous, const Emission& token) {
    nodes_.push_back({token, previous});
    return Id(nodes_.size() - 1);
  }

  std::vector<Emission> unsettled(Id node) const {
    std::vector<Emission> tokens;
    tokens.reserve(std::min(nodes_.size(), kSlack) + 1);
    for (; node != kNone; node = nodes_[node].previous) tokens.push_back(nodes_[node].token);
    std::reverse(tokens.begin(), tokens.end());
    return tokens;
  }

  // Waiting until the tree has doubled keeps the cost of tidying constant for each token.
  bool is_untidy() const { return nodes_.size() > 2 * tidy_size_ + kSlack; }

  // Keeps only these paths, and renumbers them.
  void tidy(const std::vector<Id*>& paths) {
    std::vector<Id> passing(nodes_.size()), renumbered(nodes_.size(), kNone);
    for (const Id* path : paths)
      if (*path != kNone) ++passing[*path];
    for (Id node = Id(nodes_.size()); node--;)
      if (nodes_[node].previous != kNone) passing[nodes_[node].previous] += passing[node];

    const auto renumber = [&](Id node) { return node == kNone ? kNone : renumbered[node]; };
    tidy_size_ = 0;
    for (Id node = 0; node < nodes_.size(); ++node) {
      if (!passing[node]) continue;
      if (passing[node] == paths.size()) {
        settled.push_back(nodes_[node].token);
      } else {
        nodes_[tidy_size_] = {nodes_[node].token, renumber(nodes_[node].previous)};
        renumbered[node] = Id(tidy_size_++);
      }
    }
    nodes_.resize(tidy_size_);
    for (Id* path : paths) *path = renumber(*path);
  }

 private:
  static constexpr std::size_t kSlack = 256;

  struct Node {
    Emission token;
    Id previous;
  };

  std::vector<Node> nodes_;
  std::size_t tidy_size_ = 0;
};

}  // namespace ctcfast::search
