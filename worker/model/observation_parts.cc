#include "worker/model/observation_parts.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/job/task.h"
#include "worker/model/errors.h"

namespace eligo {
namespace {

ObservationPart PartOf(const v1::Space& space, std::string key, int64_t start, Shape shape) {
  return {.key = std::move(key),
          .start = start,
          .shape = std::move(shape),
          .has_parts = HasParts(space),
          .real = space.dtype().starts_with("float"),
          .image = space.box().image(),
          .bytes = space.dtype() == "bool" || space.dtype().ends_with("int8")};
}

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
    parts.push_back(PartOf(part, prefix + key, start + size, std::move(shape)));
    grow(ElementCount(parts.back().shape));
  });
  return {size};
}

}  // namespace

std::string ObservationPart::name() const {
  return absl::StrCat(kObservationName, key.empty() ? "" : ":", key);
}

std::vector<ObservationPart> ObservationArrays(const v1::Task& task) {
  const v1::Space& space = task.observation_space();
  const Shape shape(task.observation_shape().begin(), task.observation_shape().end());
  std::vector<ObservationPart> parts;
  const Shape frame = ListParts(space, "", 0, parts);
  // A task without spaces, or one whose policy file is wrong about them, is one array of reals.
  if (!std::ranges::equal(frame, std::span(shape).last(std::min(frame.size(), shape.size()))) ||
      shape.size() > frame.size() + 1) {
    return {{.shape = shape}};
  }
  if (!HasParts(space)) return {PartOf(space, "", 0, frame)};
  std::erase_if(parts, [](const ObservationPart& part) {
    return part.has_parts || std::ranges::min(part.shape) < 1;
  });
  return parts;
}

int64_t CountFrames(const v1::Task& task) {
  const std::vector<ObservationPart> arrays = ObservationArrays(task);
  const Shape shape(task.observation_shape().begin(), task.observation_shape().end());
  return arrays.empty() ? 1 : ElementCount(shape) / std::max<int64_t>(arrays.back().end(), 1);
}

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
