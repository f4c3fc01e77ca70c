#include "worker/model/operations.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "worker/model/errors.h"
#include "worker/model/forms.h"

namespace eligo {
namespace {

using Integers = google::protobuf::RepeatedField<int32_t>;
using Pair = std::array<int, 2>;

constexpr std::pair<v1::Node::OperationCase, op::Activation> kActivations[] = {
    {v1::Node::kTanh, op::Activation::kTanh},
    {v1::Node::kRelu, op::Activation::kRelu},
    {v1::Node::kLeakyRelu, op::Activation::kLeakyRelu},
    {v1::Node::kGelu, op::Activation::kGelu},
    {v1::Node::kSigmoid, op::Activation::kSigmoid},
    {v1::Node::kElu, op::Activation::kElu},
    {v1::Node::kSilu, op::Activation::kSilu},
    {v1::Node::kSoftplus, op::Activation::kSoftplus},
    {v1::Node::kExp, op::Activation::kExp},
    {v1::Node::kLog, op::Activation::kLog},
    {v1::Node::kSqrt, op::Activation::kSqrt},
    {v1::Node::kAbs, op::Activation::kAbs},
    {v1::Node::kReciprocal, op::Activation::kReciprocal},
    {v1::Node::kTrunc, op::Activation::kTrunc},
    {v1::Node::kPositive, op::Activation::kPositive},
    {v1::Node::kDetach, op::Activation::kDetach},
};

Signature Gives(Operation operation, Shape shape) {
  return {.results = {{.operation = std::move(operation), .shape = std::move(shape)}}};
}

// A layer whose bias, if it has one, has a value for each row of its weight.
Signature Layer(Operation operation, Shape shape, const Shape& weight, bool bias) {
  Signature signature = Gives(std::move(operation), std::move(shape));
  signature.weight = weight;
  if (bias) signature.bias = Shape{weight.front()};
  return signature;
}

absl::Status CheckRank(const Shape& input, size_t rank, std::string_view needed) {
  if (input.size() == rank) return absl::OkStatus();
  return ModelError("needs an input of shape ", needed, ", but got ", ShapeToString(input));
}

absl::StatusOr<int> ResolveAxis(int axis, const Shape& input) {
  const int rank = input.size();
  if (axis < -rank || axis >= rank) {
    return ModelError("has axis ", axis, ", which its input of shape ", ShapeToString(input),
                      " lacks; axes count from 0 and leave out the batch");
  }
  return axis < 0 ? axis + rank : axis;
}

absl::StatusOr<std::vector<int64_t>> ResolveAxes(const Integers& axes, const Shape& input) {
  std::vector<int64_t> resolved;
  for (const int given : axes) {
    ELIGO_ASSIGN_OR_RETURN(const int axis, ResolveAxis(given, input));
    if (std::ranges::count(resolved, axis) > 0) return ModelError("repeats axis ", axis);
    resolved.push_back(axis);
  }
  return resolved;
}

// How many places a kernel has along an axis of `size`, which includes any padding.
absl::StatusOr<int64_t> CountWindows(std::string_view axis, int64_t size, int kernel, int stride) {
  if (size < kernel) {
    return ModelError("needs a ", axis, " of at least its kernel's ", kernel, ", but got ", size,
                      ", counting any padding");
  }
  return (size - kernel) / stride + 1;
}

absl::StatusOr<Pair> ResolvePair(std::string_view field, const Integers& values) {
  if (values.size() == 1) return Pair{values[0], values[0]};
  if (values.size() == 2) return Pair{values[0], values[1]};
  return ModelError("needs one number or [height, width] for its ", field, ", but got ",
                    values.size(), " numbers");
}

absl::StatusOr<Signature> Infer(const v1::Linear& spec, const Shape& input) {
  if (input.empty()) return ModelError("needs an input of shape [..., features], but got []");
  Shape shape = input;
  shape.back() = spec.size();
  return Layer(op::Linear{}, shape, {spec.size(), input.back()}, spec.bias());
}

absl::StatusOr<Signature> Infer(const v1::Conv1d& spec, const Shape& input) {
  ELIGO_RETURN_IF_ERROR(CheckRank(input, 2, "[length, features]"));
  ELIGO_ASSIGN_OR_RETURN(const int64_t frames,
                         CountWindows("length", input[0], spec.kernel(), spec.stride()));
  const int64_t patch = spec.kernel() * input[1];
  ELIGO_RETURN_IF_ERROR(CheckShapeLimits("unfolds its input to", {frames, patch}));
  return Layer(op::Conv1d{.kernel = spec.kernel(), .stride = spec.stride()},
               {frames, spec.channels()}, {spec.channels(), patch}, spec.bias());
}

absl::StatusOr<Signature> Infer(const v1::RowConv& spec, const Shape& input) {
  ELIGO_RETURN_IF_ERROR(CheckRank(input, 2, "[length, features]"));
  const int64_t length = input[0] + int64_t{2} * spec.padding();
  const int64_t features = input[1];
  ELIGO_RETURN_IF_ERROR(CheckShapeLimits("pads its input to", {length, features}));
  ELIGO_ASSIGN_OR_RETURN(const int64_t frames,
                         CountWindows("length", length, spec.kernel(), spec.stride()));
  ELIGO_RETURN_IF_ERROR(
      CheckShapeLimits("unfolds its input to", {frames, features, spec.kernel()}));
  return Layer(
      op::RowConv{.kernel = spec.kernel(), .stride = spec.stride(), .padding = spec.padding()},
      {frames, features}, {features, spec.kernel()}, spec.bias());
}

absl::Status ResolvePadding(const v1::Padding& padding, op::Conv2d& conv) {
  if (padding.mode() == v1::PADDING_MODE_SAME) {
    if (conv.stride != Pair{1, 1}) return ModelError("needs a stride of 1 for `same` padding");
    conv.padding_before = {(conv.kernel[0] - 1) / 2, (conv.kernel[1] - 1) / 2};
    conv.padding_after = {conv.kernel[0] / 2, conv.kernel[1] / 2};
    return absl::OkStatus();
  }
  conv.padding_before = {padding.all(), padding.all()};
  if (padding.has_each()) {
    ELIGO_ASSIGN_OR_RETURN(conv.padding_before, ResolvePair("padding", padding.each().values()));
  }
  conv.padding_after = conv.padding_before;
  return absl::OkStatus();
}

absl::StatusOr<Signature> Infer(const v1::Conv2d& spec, const Shape& input) {
  ELIGO_RETURN_IF_ERROR(CheckRank(input, 3, "[channels, height, width]"));
  op::Conv2d conv;
  ELIGO_ASSIGN_OR_RETURN(conv.kernel, ResolvePair("kernel", spec.kernel()));
  if (!spec.stride().empty()) {
    ELIGO_ASSIGN_OR_RETURN(conv.stride, ResolvePair("stride", spec.stride()));
  }
  ELIGO_RETURN_IF_ERROR(ResolvePadding(spec.padding(), conv));
  Shape padded = input;
  Shape shape = {spec.channels()};
  for (const int i : {0, 1}) {
    padded[i + 1] += int64_t{conv.padding_before[i]} + conv.padding_after[i];
    ELIGO_ASSIGN_OR_RETURN(
        shape.emplace_back(),
        CountWindows(i == 0 ? "height" : "width", padded[i + 1], conv.kernel[i], conv.stride[i]));
  }
  ELIGO_RETURN_IF_ERROR(CheckShapeLimits("pads its input to", padded));
  ELIGO_RETURN_IF_ERROR(CheckShapeLimits(
      "unfolds its input to", {input[0], conv.kernel[0], conv.kernel[1], shape[1], shape[2]}));
  return Layer(conv, shape, {spec.channels(), input[0], conv.kernel[0], conv.kernel[1]},
               spec.bias());
}

absl::StatusOr<Signature> Infer(const v1::Pool2d& spec, op::Reduction reduction,
                                const Shape& input) {
  ELIGO_RETURN_IF_ERROR(CheckRank(input, 3, "[channels, height, width]"));
  op::Pool2d pool{.reduction = reduction};
  ELIGO_ASSIGN_OR_RETURN(pool.kernel, ResolvePair("kernel", spec.kernel()));
  ELIGO_ASSIGN_OR_RETURN(
      pool.stride, ResolvePair("stride", spec.stride().empty() ? spec.kernel() : spec.stride()));
  if (!spec.padding().empty()) {
    ELIGO_ASSIGN_OR_RETURN(pool.padding, ResolvePair("padding", spec.padding()));
  }
  Shape shape = {input[0]};
  for (const int i : {0, 1}) {
    if (pool.padding[i] > pool.kernel[i] / 2) {
      return ModelError("needs a padding of at most half of its kernel's ", pool.kernel[i],
                        ", but got ", pool.padding[i]);
    }
    ELIGO_ASSIGN_OR_RETURN(
        shape.emplace_back(),
        CountWindows(i == 0 ? "height" : "width", input[i + 1] + int64_t{2} * pool.padding[i],
                     pool.kernel[i], pool.stride[i]));
  }
  ELIGO_RETURN_IF_ERROR(CheckShapeLimits(
      "unfolds its input to", {input[0], pool.kernel[0], pool.kernel[1], shape[1], shape[2]}));
  return Gives(pool, shape);
}

// The builder puts a OneHot before it.
absl::StatusOr<Signature> Infer(const v1::Embedding& spec, Shape shape) {
  shape.push_back(spec.count());
  ELIGO_RETURN_IF_ERROR(CheckShapeLimits("spreads its input to", shape));
  shape.back() = spec.size();
  return Layer(op::Linear{}, shape, {spec.size(), spec.count()}, /*bias=*/false);
}

absl::StatusOr<Signature> Infer(const v1::LayerNorm& spec, const Shape& input) {
  if (std::cmp_greater(spec.axes(), input.size())) {
    return ModelError("needs an input of at least ", spec.axes(), " dimensions, but got ",
                      ShapeToString(input));
  }
  Signature signature = Gives(op::LayerNorm{.axes = spec.axes(), .epsilon = spec.epsilon()}, input);
  if (spec.affine())
    signature.bias = signature.weight = Shape(input.end() - spec.axes(), input.end());
  return signature;
}

absl::StatusOr<Signature> Infer(const v1::MinGru& spec, const Shape& input) {
  ELIGO_RETURN_IF_ERROR(CheckRank(input, 1, "[features], as `flatten` gives"));
  const int64_t size = spec.size();
  ELIGO_RETURN_IF_ERROR(CheckShapeLimits("has gates of", {2 * size}));
  return Layer(op::MinGru{.size = size}, {size + input[0]}, {2 * size, input[0]}, /*bias=*/true);
}

absl::StatusOr<Signature> Infer(const v1::Parameter& spec) {
  if (spec.shape().empty()) return ModelError("needs a shape, such as [8]");
  const Shape shape(spec.shape().begin(), spec.shape().end());
  return Layer(op::Parameter{}, shape, shape, /*bias=*/false);
}

absl::StatusOr<Signature> Infer(const v1::Constant& spec) {
  const Shape shape = spec.shape().empty() ? Shape{spec.values_size()}
                                           : Shape(spec.shape().begin(), spec.shape().end());
  if (spec.values().empty()) return ModelError("needs values, such as [0.5]");
  if (ElementCount(shape) != spec.values_size()) {
    return ModelError("has ", spec.values_size(), " values for the shape ", ShapeToString(shape));
  }
  return Gives(op::Constant{{spec.values().begin(), spec.values().end()}}, shape);
}

absl::StatusOr<Signature> Infer(const v1::Clamp& spec, const Shape& input) {
  if (!spec.has_min() && !spec.has_max()) return ModelError("needs `min`, `max` or both");
  const op::Clamp clamp = {spec.has_min() ? spec.min() : -HUGE_VAL,
                           spec.has_max() ? spec.max() : HUGE_VAL};
  if (clamp.min > clamp.max) return ModelError("has a `min` above its `max`");
  return Gives(clamp, input);
}

absl::StatusOr<Signature> Infer(const v1::Softmax& spec, const Shape& input) {
  ELIGO_ASSIGN_OR_RETURN(const int axis, ResolveAxis(spec.axis(), input));
  return Gives(op::Softmax{axis}, input);
}

absl::StatusOr<Signature> Broadcast(Operation operation, std::span<const Shape> inputs) {
  Shape shape;
  for (const Shape& input : inputs) {
    Shape next = shape;
    if (input.size() > next.size()) next.insert(next.begin(), input.size() - next.size(), 1);
    for (size_t i = 0; i < input.size(); ++i) {
      int64_t& size = next[next.size() - input.size() + i];
      if (size != 1 && input[i] != 1 && size != input[i]) {
        return ModelError("cannot broadcast ", ShapeToString(shape), " with ", ShapeToString(input),
                          "; counted from the last, dimensions must be equal or 1");
      }
      size = std::max(size, input[i]);
    }
    shape = std::move(next);
  }
  return Gives(std::move(operation), shape);
}

absl::StatusOr<Signature> InferMatMul(const Shape& left, const Shape& right) {
  if (left.size() < 2 || right.size() < 2 || left.back() != right.end()[-2]) {
    return ModelError(
        "needs inputs of shape [..., rows, depth] and [..., depth, columns], but got ",
        ShapeToString(left), " and ", ShapeToString(right));
  }
  const Shape stacks[] = {{left.begin(), left.end() - 2}, {right.begin(), right.end() - 2}};
  ELIGO_ASSIGN_OR_RETURN(Signature signature, Broadcast(op::MatMul{}, stacks));
  Shape& shape = signature.results.front().shape;
  shape.insert(shape.end(), {left.end()[-2], right.back()});
  return signature;
}

absl::StatusOr<Signature> Infer(const v1::WeightedSum& spec, std::span<const Shape> inputs) {
  if (std::cmp_not_equal(spec.weights_size(), inputs.size())) {
    return ModelError("needs lists of equal length, but `inputs` has ", inputs.size(),
                      " and `weights` has ", spec.weights_size());
  }
  return Broadcast(op::WeightedSum{{spec.weights().begin(), spec.weights().end()}}, inputs);
}

absl::StatusOr<Signature> Infer(const v1::Concat& spec, std::span<const Shape> inputs) {
  Shape shape = inputs.front();
  ELIGO_ASSIGN_OR_RETURN(const int axis, ResolveAxis(spec.axis(), shape));
  for (const Shape& input : inputs.subspan(1)) {
    Shape needed = inputs.front();
    if (input.size() == needed.size()) needed[axis] = input[axis];
    if (input != needed) {
      return ModelError("needs inputs that differ only in axis ", axis, ", but got ",
                        ShapeToString(inputs.front()), " and ", ShapeToString(input));
    }
    shape[axis] += input[axis];
  }
  return Gives(op::Concat{.axis = axis}, shape);
}

absl::StatusOr<Signature> Infer(const v1::Split& spec, const Shape& input) {
  ELIGO_ASSIGN_OR_RETURN(const int axis, ResolveAxis(spec.axis(), input));
  if (spec.has_count() != spec.sizes().empty())
    return ModelError("needs either `count` or `sizes`");
  if (const int parts = std::max(spec.count(), spec.sizes_size()); parts > kMaxNodes) {
    return ModelError("gives ", parts, " results, past the limit of ", kMaxNodes);
  }
  std::vector<int64_t> sizes(spec.sizes().begin(), spec.sizes().end());
  if (spec.has_count()) sizes.assign(spec.count(), input[axis] / spec.count());
  if (std::reduce(sizes.begin(), sizes.end()) != input[axis]) {
    return ModelError("cannot cut axis ", axis, " of ", ShapeToString(input), " into ",
                      spec.has_count() ? absl::StrCat(spec.count(), " equal parts")
                                       : absl::StrCat("parts of ", ShapeToString(sizes)));
  }
  Signature signature;
  op::Slice slice{.axis = axis};
  for (const int64_t size : sizes) {
    signature.results.push_back({.operation = slice, .shape = input});
    signature.results.back().shape[axis] = size;
    slice.start += size;
  }
  return signature;
}

absl::StatusOr<Signature> Infer(const v1::Slice& spec, Shape shape) {
  ELIGO_ASSIGN_OR_RETURN(const int axis, ResolveAxis(spec.axis(), shape));
  const int64_t size = shape[axis];
  const auto place = [&](int64_t given) { return given < 0 ? given + size : given; };
  const int64_t start = place(spec.start());
  const int64_t stop = spec.has_stop() ? place(spec.stop()) : size;
  if (start < 0 || start >= stop || stop > size) {
    return ModelError("cannot take the values from ", start, " to ", stop, " of axis ", axis,
                      " of ", ShapeToString(shape));
  }
  shape[axis] = stop - start;
  return Gives(op::Slice{axis, start}, shape);
}

absl::StatusOr<Signature> Infer(const v1::Permute& spec, const Shape& input) {
  ELIGO_ASSIGN_OR_RETURN(const std::vector<int64_t> axes, ResolveAxes(spec.axes(), input));
  Shape shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    if (std::ranges::count(axes, axis) == 0) {
      return ModelError("is missing axis ", axis, " of its input ", ShapeToString(input));
    }
  }
  for (const int64_t axis : axes) shape.push_back(input[axis]);
  return Gives(op::Permute{axes}, shape);
}

absl::StatusOr<Signature> Infer(const v1::Reshape& spec, const Shape& input) {
  const Shape asked(spec.shape().begin(), spec.shape().end());
  if (asked.empty()) return ModelError("needs a shape, such as [4, -1]");
  if (std::ranges::count(asked, -1) > 1 || std::ranges::count(asked, 0) > 0) {
    return ModelError("needs sizes above 0 and at most one -1, but got ", ShapeToString(asked));
  }
  Shape shape = asked;
  if (const auto open = std::ranges::find(shape, -1); open != shape.end()) {
    *open = 1;
    *open = ElementCount(input) / ElementCount(shape);
  }
  if (ElementCount(shape) != ElementCount(input)) {
    return ModelError("cannot arrange the ", ElementCount(input), " values of ",
                      ShapeToString(input), " as ", ShapeToString(asked));
  }
  return Gives(op::Reshape{}, shape);
}

absl::StatusOr<Signature> Infer(const v1::Reduction& spec, op::Reduction reduction,
                                const Shape& input) {
  if (input.empty()) return Gives(op::Reshape{}, input);
  op::Reduce reduce{.reduction = reduction};
  ELIGO_ASSIGN_OR_RETURN(const std::vector<int64_t> axes, ResolveAxes(spec.axes(), input));
  Shape shape;
  for (size_t axis = 0; axis < input.size(); ++axis) {
    const bool reduced = axes.empty() || std::ranges::count(axes, axis) > 0;
    if (reduced) reduce.axes.push_back(axis);
    if (!reduced || spec.keep_axes()) shape.push_back(reduced ? 1 : input[axis]);
  }
  return Gives(reduce, shape);
}

absl::StatusOr<Signature> WithAdvice(absl::StatusOr<Signature> signature, std::string_view advice) {
  if (signature.ok() || advice.empty()) return signature;
  return ModelError(signature.status().message(), ". It ", advice);
}

absl::StatusOr<Signature> Dispatch(const v1::Node& node, std::span<const Shape> inputs) {
  switch (node.operation_case()) {
    case v1::Node::kLinear:
      return Infer(node.linear(), inputs[0]);
    case v1::Node::kConv1D:
      return Infer(node.conv1d(), inputs[0]);
    case v1::Node::kRowConv:
      return Infer(node.row_conv(), inputs[0]);
    case v1::Node::kConv2D:
      return WithAdvice(Infer(node.conv2d(), inputs[0]), ChannelsLastAdvice(inputs[0]));
    case v1::Node::kLayerNorm:
      return Infer(node.layer_norm(), inputs[0]);
    case v1::Node::kParameter:
      return Infer(node.parameter());
    case v1::Node::kConstant:
      return Infer(node.constant());
    case v1::Node::kEmbedding:
      return Infer(node.embedding(), inputs[0]);
    case v1::Node::kMaxPool2D:
      return Infer(node.max_pool2d(), op::Reduction::kMax, inputs[0]);
    case v1::Node::kAvgPool2D:
      return Infer(node.avg_pool2d(), op::Reduction::kMean, inputs[0]);
    case v1::Node::kClamp:
      return Infer(node.clamp(), inputs[0]);
    case v1::Node::kSoftmax:
      return Infer(node.softmax(), inputs[0]);
    case v1::Node::kWhere:
      return Broadcast(op::Where{}, inputs);
    case v1::Node::kMatmul:
      return InferMatMul(inputs[0], inputs[1]);
    case v1::Node::kSlice:
      return Infer(node.slice(), inputs[0]);
    case v1::Node::kAdd:
      return Broadcast(op::WeightedSum{std::vector<double>(inputs.size(), 1)}, inputs);
    case v1::Node::kMultiply:
      return Broadcast(op::Multiply{}, inputs);
    case v1::Node::kWeightedSum:
      return Infer(node.weighted_sum(), inputs);
    case v1::Node::kConcat:
      return Infer(node.concat(), inputs);
    case v1::Node::kSplit:
      return Infer(node.split(), inputs[0]);
    case v1::Node::kPermute:
      return Infer(node.permute(), inputs[0]);
    case v1::Node::kReshape:
      return Infer(node.reshape(), inputs[0]);
    case v1::Node::kFlatten:
      return Gives(op::Reshape{}, {ElementCount(inputs[0])});
    case v1::Node::kSum:
      return Infer(node.sum(), op::Reduction::kSum, inputs[0]);
    case v1::Node::kMean:
      return Infer(node.mean(), op::Reduction::kMean, inputs[0]);
    case v1::Node::kMax:
      return Infer(node.max(), op::Reduction::kMax, inputs[0]);
    case v1::Node::kMinGru:
      return Infer(node.min_gru(), inputs[0]);
    default:
      break;
  }
  for (const auto& [written, activation] : kActivations) {
    if (node.operation_case() == written) return Gives(activation, inputs[0]);
  }
  return ModelError("is not an operation");
}

}  // namespace

std::string_view KindOf(const v1::Node& node) {
  return v1::Node::descriptor()->FindFieldByNumber(node.operation_case())->name();
}

size_t CountInputs(const v1::Node& node) {
  if (node.has_parameter() || node.has_constant()) return 0;
  return node.has_where() ? 3 : node.has_matmul() ? 2 : 1;
}

bool TakesAnyNumberOfInputs(const v1::Node& node) {
  return node.has_add() || node.has_multiply() || node.has_weighted_sum() || node.has_concat();
}

std::string ChannelsLastAdvice(const Shape& input) {
  constexpr int kMostColours = 4;
  if (input.size() != 3 || input[0] <= kMostColours || input[2] >= input[0] ||
      (input[2] > kMostColours && input[0] != input[1])) {
    return "";
  }
  return absl::StrCat("takes ", ShapeToString(input), " for ", input[0],
                      " channels; if that is [height, width, channels], put `permute: {axes: [2, "
                      "0, 1]}` before it");
}

absl::Status CheckShapeLimits(std::string_view what, const Shape& shape) {
  if (shape.size() > kMaxRank) {
    return ModelError(what, " ", shape.size(), " dimensions, past the limit of ", kMaxRank);
  }
  if (ElementCount(shape) > kMaxNodeSize) {
    return ModelError(what, " ", ShapeToString(shape), ", past the limit of ", kMaxNodeSize,
                      " values a sample");
  }
  return absl::OkStatus();
}

absl::StatusOr<Signature> InferSignature(const v1::Node& node, std::span<const Shape> inputs) {
  if (TakesAnyNumberOfInputs(node)) {
    if (inputs.empty()) return ModelError("needs at least one input, but got none");
  } else if (inputs.size() != CountInputs(node)) {
    constexpr std::array kCounts = {"no input", "one input", "two inputs", "three inputs"};
    return ModelError("takes ", kCounts[CountInputs(node)], ", but got ", inputs.size());
  }
  ELIGO_ASSIGN_OR_RETURN(Signature signature, Dispatch(node, inputs));
  ELIGO_RETURN_IF_ERROR(CheckShapeLimits("gives", signature.results.front().shape));
  return signature;
}

}  // namespace eligo
