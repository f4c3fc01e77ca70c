#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace eligo {

enum class DataType { kFloat32, kFloat64 };

template <typename Real>
inline constexpr DataType kDataTypeOf = sizeof(Real) == 4 ? DataType::kFloat32 : DataType::kFloat64;

constexpr size_t SizeOf(DataType type) { return type == DataType::kFloat32 ? 4 : 8; }
std::string_view NameOf(DataType type);

// Calls `function(float{})` or `function(double{})`.
template <typename Function>
auto WithReal(DataType type, Function function) {
  return type == DataType::kFloat32 ? function(float{}) : function(double{});
}

using Shape = std::vector<int64_t>;

// The product of non-negative dimensions. It saturates, so a size can be tested against a limit.
int64_t ElementCount(std::span<const int64_t> shape);

// As "[64, 4]".
std::string ShapeToString(std::span<const int64_t> shape);

inline constexpr int64_t kMaxParameters = int64_t{1} << 28;

struct TensorInfo {
  std::string name;
  Shape shape;
  bool unset = false;        // The entry holds no values, which is not the same as zeros.
  bool critic_only = false;  // The critic's learning rate applies.

  bool operator==(const TensorInfo&) const = default;
};

// The names, shapes and type of a tensor list, and where each tensor lies in its buffer: in order,
// without padding. Immutable and cheap to copy.
class Manifest {
 public:
  Manifest();

  // Fails on a repeated name, a dimension under 1, or more than kMaxParameters values.
  static absl::StatusOr<Manifest> Create(DataType type, std::vector<TensorInfo> tensors);

  DataType type() const { return data_->type; }
  const std::vector<TensorInfo>& tensors() const { return data_->tensors; }
  int entries() const { return static_cast<int>(data_->tensors.size()); }
  const TensorInfo& operator[](int entry) const { return data_->tensors[entry]; }
  std::optional<int> Find(std::string_view name) const;

  // In values. An unset entry has size 0.
  int64_t offset(int entry) const { return data_->offsets[entry]; }
  int64_t size(int entry) const { return offset(entry + 1) - offset(entry); }
  int64_t total_size() const { return data_->offsets.back(); }
  size_t bytes() const { return total_size() * SizeOf(type()); }

  // Fails, naming the tensor, unless both have the same type, names and shapes in the same order.
  // Which entries are unset may differ.
  absl::Status CheckSameEntries(const Manifest& other) const;

  bool operator==(const Manifest& other) const;

 private:
  struct Data {
    DataType type = DataType::kFloat32;
    std::vector<TensorInfo> tensors;
    std::vector<int64_t> offsets = {0};
  };
  explicit Manifest(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

  std::shared_ptr<const Data> data_;
};

}  // namespace eligo
