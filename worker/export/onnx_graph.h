// Writes ONNX files. It knows the few messages of that format that a policy needs, and nothing of
// policies.
#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "core/tensor/manifest.h"
#include "schema/onnx_file.pb.h"

namespace eligo::onnx {

inline constexpr size_t kMaxFileBytes = std::numeric_limits<int32_t>::max();

// ONNX's numbers for the types of elements. FindType knows more than are named here.
enum class Type { kFloat32 = 1, kInt64 = 7, kBool = 9, kFloat64 = 11 };

// By NumPy's name, such as "uint8".
std::optional<Type> FindType(std::string_view name);

// The name of a tensor in the graph.
using Value = std::string;

struct Attribute {
  std::string_view name;
  std::variant<int64_t, std::vector<int64_t>> value;
};

// A graph of operator set 13. Shapes of inputs and outputs leave out the batch dimension, which is
// first and of any size.
class Graph {
 public:
  Value Input(std::string_view name, Type type, const Shape& shape);
  void Output(std::string_view name, const Value& value, Type type, const Shape& shape);

  // A named tensor. Without `bytes` it is one more input, which has no batch dimension.
  Value Tensor(std::string_view name, Type type, const Shape& shape,
               std::optional<std::string_view> bytes);

  // Equal constants are stored once. One of reals is float32 or float64.
  Value Integers(const Shape& values) { return Integers(values, {std::ssize(values)}); }
  Value Integers(std::span<const int64_t> values, const Shape& shape);
  Value Reals(Type type, std::span<const double> values, const Shape& shape);
  Value Real(Type type, double value) { return Reals(type, {&value, 1}, {}); }

  Value Apply(std::string_view operation, const std::vector<Value>& inputs,
              const std::vector<Attribute>& attributes = {});

  Value Cast(const Value& x, Type type);
  // Keeps the batch dimension.
  Value Reshape(const Value& x, Shape shape);
  // [0, step, 2·step, …], in `count` values.
  Value Range(int64_t count, int64_t step = 1);

  // Comes last, once. Fails with InvalidArgument past the format's limit of 2 GiB.
  absl::StatusOr<std::string> Serialize(const std::map<std::string, std::string>& metadata);

 private:
  Value Constant(Type type, const Shape& shape, std::string_view bytes);
  void AddNode(std::string_view operation, const std::vector<Value>& inputs, const Value& output,
               const std::vector<Attribute>& attributes);

  file::Model model_;
  std::map<std::string, Value> constants_;  // By type, shape and contents.
  int64_t results_ = 0;
};

}  // namespace eligo::onnx
