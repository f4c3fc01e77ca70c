// A model as the backends see it: checked, with every shape known. Free of Protobuf.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "core/manifest.h"

namespace eligo {

// Shapes and axes leave out the batch dimension. Definitions and layouts are PyTorch's.
namespace op {

struct Observation {};
// The same values in the node's shape.
struct Reshape {};
// Weight [out, in] and bias [out], on the last dimension.
struct Linear {};
// A learned constant: the node's weight, the same for every sample.
struct Parameter {};
enum class Activation { kTanh, kRelu, kLeakyRelu, kGelu, kSigmoid };
inline constexpr double kLeakySlope = 0.01;

}  // namespace op

using Operation =
    std::variant<op::Observation, op::Reshape, op::Linear, op::Parameter, op::Activation>;

inline constexpr int kNone = -1;

// The two outputs that a gradient is taken of.
enum Head { kActor, kCritic, kHeads };

struct Node {
  std::string name;
  Operation operation;
  std::vector<int> inputs;  // Earlier nodes.
  Shape shape;              // Of the result.
  int weight = kNone;       // Slots of the graph's manifests.
  int bias = kNone;
  bool feeds[kHeads] = {};  // Whether each head depends on this node.
};

struct Graph {
  // Each comes after its inputs, and some head needs it. The first is the observation.
  std::vector<Node> nodes;

  // The actor's output is the results of `policy` side by side: the logits, or the Gaussian's mean
  // and then its log_std. The critic's output is the result of `value`, of shape [1].
  std::vector<int> policy;
  int value = kNone;

  Manifest parameters;
  Manifest gradient;  // The same slots, unset where a parameter is not learned.

  int64_t observation_size() const { return ElementCount(nodes.front().shape); }
  int64_t policy_size() const {
    int64_t size = 0;
    for (const int node : policy) size += ElementCount(nodes[node].shape);
    return size;
  }
};

}  // namespace eligo
