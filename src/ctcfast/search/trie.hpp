// A tree of strings' prefixes, over bytes or characters.
#pragma once

#include "id_table.hpp"

namespace ctcfast::search {

constexpr Id kRoot = 0;

// Nodes are numbered as they are made, so a parent comes before its children.
template <class Value>
class Trie {
 public:
  Trie() { add(kNone, 0); }

  Id size() const { return Id(nodes_.size()); }
  Id parent(Id node) const { return nodes_[node].parent; }
  char32_t symbol(Id node) const { return nodes_[node].symbol; }
  Value& operator[](Id node) { return nodes_[node].value; }
  const Value& operator[](Id node) const { return nodes_[node].value; }

  Id child(Id node, char32_t symbol) const {
    const auto matches = [&](Id id) { return nodes_[id].parent == node && nodes_[id].symbol == symbol; };
    return table_.find(hash(node, symbol), matches);
  }

  // Gives the child, which is made if need be.
  Id add(Id node, char32_t symbol) {
    if (const Id found = child(node, symbol); found != kNone) return found;
    nodes_.push_back({node, symbol, Value{}});
    return table_.add(hash(node, symbol), [&](Id id) { return hash(nodes_[id].parent, nodes_[id].symbol); });
  }

 private:
  struct Node {
    Id parent;
    char32_t symbol;
    Value value;
  };

  static Hash hash(Id node, char32_t symbol) { return mix(0, pair_of(node, symbol)); }

  std::vector<Node> nodes_;
  IdTable table_;
};

}  // namespace ctcfast::search
