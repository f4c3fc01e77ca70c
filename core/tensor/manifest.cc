#include "core/tensor/manifest.h"

#include <algorithm>
#include <limits>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace eligo {
namespace {

std::string Describe(const std::vector<TensorInfo>& tensors, size_t entry) {
  if (entry >= tensors.size()) return "nothing";
  return absl::StrCat("\"", tensors[entry].name, "\" ", ShapeToString(tensors[entry].shape));
}

}  // namespace

std::string_view NameOf(DataType type) {
  return type == DataType::kFloat32 ? "float32" : "float64";
}

int64_t ElementCount(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t dimension : shape) {
    if (__builtin_mul_overflow(count, dimension, &count)) {
      count = std::numeric_limits<int64_t>::max();
    }
  }
  return count;
}

std::string ShapeToString(std::span<const int64_t> shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

Manifest::Manifest() : data_(std::make_shared<Data>()) {}

absl::StatusOr<Manifest> Manifest::Create(DataType type, std::vector<TensorInfo> tensors) {
  auto data = std::make_shared<Data>(Data{.type = type, .tensors = std::move(tensors)});
  std::set<std::string_view> names;
  int64_t room = kMaxParameters;
  for (const TensorInfo& tensor : data->tensors) {
    if (!names.insert(tensor.name).second) {
      return absl::InvalidArgumentError(
          absl::StrCat("two tensors are named \"", tensor.name, "\""));
    }
    if (std::ranges::any_of(tensor.shape, [](int64_t dimension) { return dimension < 1; })) {
      return absl::InvalidArgumentError(absl::StrCat("tensor \"", tensor.name, "\" has the shape ",
                                                     ShapeToString(tensor.shape),
                                                     "; every dimension must be at least 1"));
    }
    const int64_t size = ElementCount(tensor.shape);
    if (size > room) {
      return absl::InvalidArgumentError(
          absl::StrCat("tensor \"", tensor.name, "\" ", ShapeToString(tensor.shape),
                       " takes the model past the limit of ", kMaxParameters, " parameters"));
    }
    room -= size;
    data->offsets.push_back(data->offsets.back() + (tensor.unset ? 0 : size));
  }
  return Manifest(std::move(data));
}

std::optional<int> Manifest::Find(std::string_view name) const {
  const auto found = std::ranges::find(tensors(), name, &TensorInfo::name);
  if (found == tensors().end()) return std::nullopt;
  return found - tensors().begin();
}

absl::Status Manifest::CheckSameEntries(const Manifest& other) const {
  if (data_ == other.data_) return absl::OkStatus();
  if (type() != other.type()) {
    return absl::InvalidArgumentError(absl::StrCat("one tensor list is ", NameOf(type()),
                                                   " and the other ", NameOf(other.type())));
  }
  const auto [mine, theirs] = std::ranges::mismatch(tensors(), other.tensors(),
                                                    [](const TensorInfo& a, const TensorInfo& b) {
                                                      return a.name == b.name && a.shape == b.shape;
                                                    });
  if (mine == tensors().end() && theirs == other.tensors().end()) return absl::OkStatus();
  const size_t entry = mine - tensors().begin();
  return absl::InvalidArgumentError(absl::StrCat("one tensor list has ", Describe(tensors(), entry),
                                                 " where the other has ",
                                                 Describe(other.tensors(), entry)));
}

bool Manifest::operator==(const Manifest& other) const {
  return data_ == other.data_ || (type() == other.type() && tensors() == other.tensors());
}

}  // namespace eligo
