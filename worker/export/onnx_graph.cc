#include "worker/export/onnx_graph.h"

#include <google/protobuf/io/coded_stream.h>

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_cat.h"

namespace eligo::onnx {
namespace {

// The oldest versions that have all that a policy needs, so that the most runtimes load it.
constexpr int kIrVersion = 7;
constexpr int kOperatorSet = 13;

// The numbers of the fields that are written, by message.
namespace model {
enum Number { kVersion = 1, kProducer = 2, kGraph = 7, kOperatorSets = 8, kMetadata = 14 };
}
namespace graph {
enum Number { kNodes = 1, kName = 2, kTensors = 5, kInputs = 11, kOutputs = 12 };
}
namespace node {
enum Number { kInputs = 1, kOutputs = 2, kOperation = 4, kAttributes = 5 };
}
namespace attribute {
enum Number { kName = 1, kInteger = 3, kIntegers = 8, kKind = 20 };
enum Kind { kOne = 2, kList = 7 };
}  // namespace attribute
namespace dimension {
enum Number { kSize = 1, kSymbol = 2 };
}
namespace tensor {
enum Number { kShape = 1, kType = 2, kName = 8, kBytes = 9 };
}

// A message is its fields one after another, in Protobuf's encoding.

std::string Varint(uint64_t number) {
  std::array<uint8_t, 10> bytes{};
  return {bytes.data(),
          google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(number, bytes.data())};
}

std::string Field(int field, int64_t number) { return Varint(field << 3) + Varint(number); }

std::string Field(int field, std::string_view bytes) {
  return absl::StrCat(Varint(field << 3 | 2), Varint(bytes.size()), bytes);
}

template <typename T>
std::string Field(int field, const std::vector<T>& items) {
  std::string bytes;
  for (const T& item : items) bytes += Field(field, item);
  return bytes;
}

// A message of fields 1 and 2, which is all that many have.
std::string Pair(const auto& first, const auto& second) {
  return Field(1, first) + Field(2, second);
}

// An input or an output: its name and its type, which is a tensor's element type and shape.
std::string Port(std::string_view name, Type type, const Shape& shape, bool batched = true) {
  std::vector<std::string> dimensions;
  if (batched) dimensions.push_back(Field(dimension::kSymbol, "batch"));
  for (const int64_t size : shape) dimensions.push_back(Field(dimension::kSize, size));
  return Pair(name, Field(1, Pair(static_cast<int>(type), Field(1, dimensions))));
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
  fields_ += Field(graph::kInputs, Port(name, type, shape));
  return Value(name);
}

void Graph::Output(std::string_view name, const Value& value, Type type, const Shape& shape) {
  AddNode("Identity", {value}, Value(name), {});
  fields_ += Field(graph::kOutputs, Port(name, type, shape));
}

Value Graph::Tensor(std::string_view name, Type type, const Shape& shape,
                    std::optional<std::string_view> bytes) {
  fields_ += !bytes
                 ? Field(graph::kInputs, Port(name, type, shape, /*batched=*/false))
                 : Field(graph::kTensors,
                         absl::StrCat(Field(tensor::kShape, shape),
                                      Field(tensor::kType, static_cast<int>(type)),
                                      Field(tensor::kName, name), Field(tensor::kBytes, *bytes)));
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
  std::string message = Field(node::kInputs, inputs) + Field(node::kOutputs, output) +
                        Field(node::kOperation, operation);
  for (const auto& [name, value] : attributes) {
    const auto* one = std::get_if<int64_t>(&value);
    const std::string setting =
        one ? Field(attribute::kInteger, *one) : Field(attribute::kIntegers, std::get<1>(value));
    message +=
        Field(node::kAttributes,
              absl::StrCat(Field(attribute::kName, name), setting,
                           Field(attribute::kKind, one ? attribute::kOne : attribute::kList)));
  }
  fields_ += Field(graph::kNodes, message);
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

std::string Graph::Serialize(const std::map<std::string, std::string>& metadata) const {
  std::string file =
      absl::StrCat(Field(model::kVersion, kIrVersion), Field(model::kProducer, "eligo"),
                   Field(model::kGraph, Field(graph::kName, "policy") + fields_),
                   Field(model::kOperatorSets, Pair("", kOperatorSet)));
  for (const auto& [key, value] : metadata) file += Field(model::kMetadata, Pair(key, value));
  return file;
}

}  // namespace eligo::onnx
