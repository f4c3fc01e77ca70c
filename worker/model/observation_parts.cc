#include "worker/model/observation_parts.h"

#include <algorithm>
#include <vector>

#include "core/job/task.h"
#include "worker/model/errors.h"

namespace eligo {
namespace {

// Lists the space's parts, at every depth, and returns the shape that it has in a model. A policy
// file may hold any numbers here, so sums are kept from overflowing.
Shape ListParts(const v1::Space& space, const std::string& prefix, int64_t start,
                std::vector<ObservationPart>& parts) {
  if (space.has_box() || space.has_multi_binary()) {
    const auto& shape = space.has_box() ? space.box().shape() : space.multi_binary().shape();
    return shape.empty() ? Shape{1} : Shape(shape.begin(), shape.end());
  }
  int64_t size = 0;
  const auto grow = [&](int64_t more) { size += std::clamp<int64_t>(more, 0, kMaxParameters); };
  grow(space.discrete().size());
  for (const int64_t options : space.multi_discrete().sizes()) grow(options);
  ForEachPart(space, [&](const std::string& key, const v1::Space& part) {
    Shape shape = ListParts(part, prefix + key + ".", start + size, parts);
    parts.push_back({prefix + key, start + size, std::move(shape)});
    grow(ElementCount(parts.back().shape));
  });
  return {size};
}

}  // namespace

absl::StatusOr<ObservationPart> FindObservationPart(const v1::Task& task, std::string_view key) {
  std::vector<ObservationPart> parts;
  const Shape whole = ListParts(task.observation_space(), "", 0, parts);
  if (parts.empty() || task.observation_shape().empty() ||
      whole.front() != *task.observation_shape().rbegin()) {
    return ModelError("asks for the observation's part ", Quoted(key),
                      ", but only a Dict or a Tuple has parts");
  }
  const auto found = std::ranges::find(parts, key, &ObservationPart::key);
  if (found == parts.end()) {
    std::vector<std::string_view> keys(parts.size());
    std::ranges::transform(parts, keys.begin(), &ObservationPart::key);
    return ModelError("asks for the observation's part ", Quoted(key), ", which it lacks; ",
                      SuggestName(key, keys));
  }
  if (std::ranges::min(found->shape) < 1 || ElementCount(found->shape) > whole.front()) {
    return ModelError("asks for the observation's part ", Quoted(key), ", which is empty");
  }
  return *found;
}

}  // namespace eligo
