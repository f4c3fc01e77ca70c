// What a graph's names refer to, and the order that follows from it.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "eligo/v1/model.pb.h"

namespace eligo {

// "NAME", "NAME:INDEX" or "observation:KEY".
struct Reference {
  static constexpr int kObservation = -1;

  int node = kObservation;  // A position in GraphSpec.nodes.
  std::optional<int> index;
  std::optional<std::string_view> key;
};

// Refers to the spec, which must outlive it.
class NodeNames {
 public:
  // Fails on a name that is missing, repeated or unusable.
  static absl::StatusOr<NodeNames> Create(const v1::GraphSpec& spec);

  absl::StatusOr<Reference> Resolve(std::string_view text) const;

 private:
  std::map<std::string_view, int> positions_;
};

// The positions of all nodes, each after its inputs and otherwise as declared. Fails on an unknown
// input or a cycle.
absl::StatusOr<std::vector<int>> OrderNodes(const v1::GraphSpec& spec, const NodeNames& names);

}  // namespace eligo
