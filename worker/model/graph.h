// A model as the backends see it: checked, with every shape known. Free of Protobuf.
#pragma once

#include <array>
#include <cmath>
#include <cstdint>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "core/tensor/manifest.h"
#include "worker/model/head.h"

namespace eligo {

// Shapes and axes leave out the batch dimension, values are in row-major order, and no axis is
// negative. Definitions and layouts are PyTorch's. Any bias is optional.
namespace op {

struct Observation {};
// The same values in the node's shape.
struct Reshape {};
// Weight [out, in] and bias [out], on the last dimension.
struct Linear {};
// [length, features] → [frames, out]. Weight [out, kernel·features], frame after frame; bias [out].
struct Conv1d {
  int kernel = 1;
  int stride = 1;
};
// [length, features] → [frames, features]. Weight [features, kernel] and bias [features].
struct RowConv {
  int kernel = 1;
  int stride = 1;
  int padding = 0;  // Frames of zeros at each end.
};
// [in, height, width] → [out, height', width']. Weight [out, in, kernel[0], kernel[1]]; bias [out].
struct Conv2d {
  std::array<int, 2> kernel = {1, 1};
  std::array<int, 2> stride = {1, 1};
  // Zeros above and to the left, and below and to the right. They differ under `same` with an even
  // kernel.
  std::array<int, 2> padding_before = {};
  std::array<int, 2> padding_after = {};
};
// Over the last `axes` dimensions. It has both a weight and a bias of that shape, or neither.
struct LayerNorm {
  int axes = 1;
  double epsilon = 1e-5;
};
// Each value of a vector, less its mean, over its standard deviation, plus its bias. Only SAC's
// critics have it. The weight [2, size] holds running means and variances. Where it uses the
// batch's own instead, the weight's gradient is kStatisticsRate of the way to those.
struct BatchNorm {
  bool from_batch = false;
};
inline constexpr double kBatchNormEpsilon = 1e-5;
inline constexpr double kStatisticsRate = 0.05;
// The recurrence of `min_gru` (docs/memory.md). Its inputs are the gates [2·size], which the Linear
// just before it makes of x, and then x. The result is the new state h, followed by x.
struct MinGru {
  int64_t size = 1;
  int64_t start = 0;  // Of h, within the model's state.
  bool below_another = false;
};
// A learned constant: the node's weight, the same for every sample.
struct Parameter {};
struct Constant {
  std::vector<double> values;
};
// A function of each value by itself.
enum class Activation {
  kTanh,
  kRelu,
  kLeakyRelu,
  kGelu,
  kSigmoid,
  kElu,
  kSilu,
  kSoftplus,
  kExp,
  kLog,
  kSqrt,
  kAbs,
  kReciprocal,
  kTrunc,
  kPositive,
  kDetach,
};
inline constexpr double kLeakySlope = 0.01;
struct Clamp {
  double min = -HUGE_VAL;
  double max = HUGE_VAL;
};
// These three broadcast their inputs to the node's shape. `add` is a weighted sum with weights
// of 1.
struct WeightedSum {
  std::vector<double> weights;
};
struct Multiply {};
struct Where {};
// Of the last two dimensions of two inputs. The others are broadcast.
struct MatMul {};
struct Softmax {
  int axis = 0;
};
// [...] → [..., count], which the Linear of an `embedding` takes. A value that is no index gives
// NaN, so that it is found.
struct OneHot {};
struct Concat {
  int axis = 0;
};
// One result of a `split`: from `start`, as much of the axis as the node's shape has.
struct Slice {
  int axis = 0;
  int64_t start = 0;
};
// Axis i of the result is axis axes[i] of the input.
struct Permute {
  std::vector<int64_t> axes;
};
enum class Reduction { kSum, kMean, kMax };
// Over these axes, of which there is at least one, in the node's shape.
struct Reduce {
  std::vector<int64_t> axes;
  Reduction reduction = Reduction::kSum;
};
// The mean or the maximum of each window of each channel of [channels, height, width].
struct Pool2d {
  Reduction reduction = Reduction::kMax;
  std::array<int, 2> kernel = {1, 1};
  std::array<int, 2> stride = {1, 1};
  std::array<int, 2> padding = {};
};

}  // namespace op

using Operation = std::variant<op::Observation, op::Reshape, op::Linear, op::Conv1d, op::RowConv,
                               op::Conv2d, op::LayerNorm, op::Parameter, op::Activation,
                               op::WeightedSum, op::Multiply, op::Concat, op::Slice, op::Permute,
                               op::Reduce, op::MinGru, op::BatchNorm, op::Constant, op::Clamp,
                               op::Where, op::MatMul, op::Softmax, op::OneHot, op::Pool2d>;

// Every node's shape is within these, and so are a convolution's padded input and its patches.
inline constexpr int kMaxRank = 8;
inline constexpr int64_t kMaxNodeSize = int64_t{1} << 28;

inline constexpr int kNone = -1;

struct Node {
  std::string name;
  Operation operation;
  std::vector<int> inputs;  // Earlier nodes.
  Shape shape;              // Of the result.
  int weight = kNone;       // Entries of the graph's manifests. Nodes may share them.
  int bias = kNone;
  bool feeds[kHeads] = {};  // Whether each head depends on this node.
  // Whether the model's state does. Errors at such a node flow back through time.
  bool feeds_state = false;
  std::string kind;  // The operation as the job file names it, for messages.

  template <typename... Operations>
  bool Is() const {
    return (std::holds_alternative<Operations>(operation) || ...);
  }
};

// The normal distribution that a tensor's initial values come from.
struct Initializer {
  double mean = 0;
  double deviation = 0;
  // The means of the first so many values run evenly from 0 to `ramp_end`.
  int64_t ramp_size = 0;
  double ramp_end = 0;
  int copy_of = kNone;  // An earlier entry, whose values it takes instead.
};

struct SoftModel;

struct Graph {
  // The first is the observation. Each other comes after its inputs, and some head needs it.
  std::vector<Node> nodes;

  // The actor's output is the results of `policy` side by side: any logits and any Gaussian's
  // mean, and then its log_std. The critic's output is the result of `value`, of shape [1].
  // Without a `value`, the graph is a plain function from its first node to the actor's output.
  std::vector<int> policy;
  int value = kNone;
  // Whether a backward pass also gives the gradient at the first node.
  bool differentiates_input = false;
  // Under `sac`, in place of a `value`: the critics, which judge actions too.
  std::shared_ptr<const SoftModel> soft;

  // The MinGru nodes. Their states side by side are the model's, which is 0 when an episode begins.
  std::vector<int> recurrent;
  int64_t state_size = 0;

  Manifest parameters;
  Manifest gradient;  // The same entries, unset where a parameter is not learned.
  std::vector<Initializer> initializers;  // By entry.

  int64_t observation_size() const { return ElementCount(nodes.front().shape); }
  const op::MinGru& MinGruAt(int node) const { return std::get<op::MinGru>(nodes[node].operation); }
  const Node& GatesOf(int node) const { return nodes[nodes[node].inputs.front()]; }
  int64_t policy_size() const {
    int64_t size = 0;
    for (const int node : policy) size += ElementCount(nodes[node].shape);
    return size;
  }
};

}  // namespace eligo
