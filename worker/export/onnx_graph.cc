#include "worker/export/onnx_graph.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"

namespace eligo::onnx {
namespace {

// The oldest versions that have all that a policy needs, so that the most runtimes load it.
constexpr int kIrVersion = 7;
constexpr int kOperatorSet = 13;

void DescribePort(std::string_view name, Type type, const Shape& shape, bool batched,
                  file::Port& port) {
  port.set_name(name);
  file::Port::TensorType& tensor = *port.mutable_type()->mutable_tensor();
  tensor.set_element_type(static_cast<int>(type));
  auto& dimensions = *tensor.mutable_shape()->mutable_dimensions();
  if (batched) dimensions.Add()->set_symbol("batch");
  for (const int64_t size : shape) dimensions.Add()->set_size(size);
}

template <typename T>
std::string_view BytesOf(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

}  // namespace

std::optional<Type> FindType(std::string_view name) {
  // Counted from 1. Number 8 is for strings.
  constexpr std::array<std::string_view, 13> kNames = {
      "float32", "uint8", "int8",    "uint16",  "int16",  "int32", "int64",
      "",        "bool",  "float16", "float64", "uint32", "uint64"};
  const auto* found = std::ranges::find(kNames, name);
  if (name.empty() || found == kNames.end()) return std::nullopt;
  return static_cast<Type>(found - kNames.begin() + 1);
}

Value Graph::Input(std::string_view name, Type type, const Shape& shape) {
  DescribePort(name, type, shape, /*batched=*/true, *model_.mutable_graph()->add_inputs());
  return Value(name);
}

void Graph::Output(std::string_view name, const Value& value, Type type, const Shape& shape) {
  AddNode("Identity", {value}, Value(name), {});
  DescribePort(name, type, shape, /*batched=*/true, *model_.mutable_graph()->add_outputs());
}

Value Graph::Tensor(std::string_view name, Type type, const Shape& shape,
                    std::optional<std::string_view> bytes) {
  if (!bytes) {
    DescribePort(name, type, shape, /*batched=*/false, *model_.mutable_graph()->add_inputs());
    return Value(name);
  }
  file::Tensor& tensor = *model_.mutable_graph()->add_tensors();
  tensor.mutable_shape()->Assign(shape.begin(), shape.end());
  tensor.set_element_type(static_cast<int>(type));
  tensor.set_name(name);
  tensor.set_data(*bytes);
  return Value(name);
}

Value Graph::Constant(Type type, const Shape& shape, std::string_view bytes) {
  Value& name = constants_[absl::StrCat(static_cast<int>(type), ShapeToString(shape), bytes)];
  if (name.empty()) name = Tensor(absl::StrCat("c", constants_.size()), type, shape, bytes);
  return name;
}

Value Graph::Integers(std::span<const int64_t> values, const Shape& shape) {
  return Constant(Type::kInt64, shape, BytesOf(values));
}

Value Graph::Reals(Type type, std::span<const double> values, const Shape& shape) {
  if (type == Type::kFloat64) return Constant(type, shape, BytesOf(values));
  const std::vector<float> narrow(values.begin(), values.end());
  return Constant(type, shape, BytesOf(std::span(narrow)));
}

Value Graph::Apply(std::string_view operation, const std::vector<Value>& inputs,
                   const std::vector<Attribute>& attributes) {
  Value result = absl::StrCat("v", ++results_);
  AddNode(operation, inputs, result, attributes);
  return result;
}

void Graph::AddNode(std::string_view operation, const std::vector<Value>& inputs,
                    const Value& output, const std::vector<Attribute>& attributes) {
  file::Node& node = *model_.mutable_graph()->add_nodes();
  node.mutable_inputs()->Assign(inputs.begin(), inputs.end());
  node.add_outputs(output);
  node.set_name(output);  // Some runtimes take two nodes without a name for namesakes.
  node.set_operation(operation);
  for (const auto& [name, value] : attributes) {
    file::Attribute& attribute = *node.add_attributes();
    attribute.set_name(name);
    if (const auto* list = std::get_if<std::vector<int64_t>>(&value)) {
      attribute.set_kind(file::Attribute::INTEGERS);
      attribute.mutable_integers()->Assign(list->begin(), list->end());
    } else {
      attribute.set_kind(file::Attribute::INTEGER);
      attribute.set_integer(std::get<int64_t>(value));
    }
  }
}

Value Graph::Cast(const Value& x, Type type) {
  return Apply("Cast", {x}, {{"to", static_cast<int64_t>(type)}});
}

Value Graph::Reshape(const Value& x, Shape shape) {
  shape.insert(shape.begin(), 0);  // To ONNX, 0 is the input's size.
  return Apply("Reshape", {x, Integers(shape)});
}

Value Graph::Range(int64_t count, int64_t step) {
  const auto scalar = [&](int64_t value) { return Integers({&value, 1}, {}); };
  return Apply("Range", {scalar(0), scalar(count * step), scalar(step)});
}

absl::StatusOr<std::string> Graph::Serialize(const std::map<std::string, std::string>& metadata) {
  model_.set_version(kIrVersion);
  model_.set_producer("eligo");
  model_.mutable_graph()->set_name("policy");
  file::OperatorSet& operators = *model_.add_operator_sets();
  operators.set_domain("");
  operators.set_version(kOperatorSet);
  for (const auto& [key, value] : metadata) {
    file::Property& property = *model_.add_metadata();
    property.set_key(key);
    property.set_value(value);
  }
  const size_t size = model_.ByteSizeLong();
  if (size <= kMaxFileBytes) return model_.SerializeAsString();
  return absl::InvalidArgumentError(
      absl::StrCat("it would take ", FormatBytes(size), ", past ONNX's limit of 2 GiB"));
}

}  // namespace eligo::onnx
