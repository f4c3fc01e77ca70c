// What each operation needs of its inputs, and the shapes that it gives.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "eligo/v1/model.pb.h"
#include "worker/model/graph.h"

namespace eligo {

struct OperationResult {
  Operation operation;
  Shape shape;
};

struct Signature {
  std::vector<OperationResult> results;  // One, except from a split.
  // The shapes of the tensors that it needs. There is no bias without a weight.
  std::optional<Shape> weight;
  std::optional<Shape> bias;
};

// The name of the node's operation, which must be set, such as "conv2d".
std::string_view KindOf(const v1::Node& node);

bool TakesAnyNumberOfInputs(const v1::Node& node);
// How many any other takes.
size_t CountInputs(const v1::Node& node);

// What to do, if a conv2d's input looks like an image of [height, width, channels]. Otherwise
// empty.
std::string ChannelsLastAdvice(const Shape& input);

// Fails if a shape is past kMaxRank or kMaxNodeSize. `what` is the subject of the message.
absl::Status CheckShapeLimits(std::string_view what, const Shape& shape);

// Takes a resolved node, and inputs within the limits. An error says what the operation got and
// what it needs, and leaves naming the node to the caller.
absl::StatusOr<Signature> InferSignature(const v1::Node& node, std::span<const Shape> inputs);

}  // namespace eligo
