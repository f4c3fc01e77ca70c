#include "worker/export/space_arrays.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "absl/strings/str_join.h"
#include "core/job/task.h"

namespace eligo {
namespace {

void ListArrays(const v1::Space& space, SpaceArray array, std::vector<SpaceArray>& arrays) {
  if (HasParts(space)) {
    ForEachPart(space, [&](const std::string& key, const v1::Space& part) {
      SpaceArray inner = array;
      inner.name += "." + key;
      inner.keys.push_back(key);
      ListArrays(part, std::move(inner), arrays);
    });
    return;
  }
  const auto list = [](const auto& numbers) { return Shape(numbers.begin(), numbers.end()); };
  array.is_box = space.has_box();
  array.dtype = space.dtype();
  if (space.has_discrete()) {
    array.sizes = {space.discrete().size()};
    array.starts = {space.discrete().start()};
  } else if (space.has_multi_discrete()) {
    array.shape = list(space.multi_discrete().shape());
    array.sizes = list(space.multi_discrete().sizes());
    array.starts = list(space.multi_discrete().starts());
  } else {
    array.shape = list(space.has_box() ? space.box().shape() : space.multi_binary().shape());
  }
  arrays.push_back(std::move(array));
}

}  // namespace

bool SpaceArray::IsSound() const {
  return std::ranges::all_of(shape, [](int64_t size) { return size > 0; }) &&
         starts.size() == sizes.size() &&
         (sizes.empty() || std::ssize(sizes) == ElementCount(shape));
}

int64_t SpaceArray::Width() const {
  constexpr int64_t kTooMany = kMaxParameters + 1;
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 1; })) return 0;
  int64_t width = sizes.empty() ? ElementCount(shape) : 0;
  for (const int64_t size : sizes) width += std::clamp<int64_t>(size, 0, kTooMany);
  return std::min(width, kTooMany);
}

std::vector<SpaceArray> ArraysOf(const v1::Space& space, const std::string& root,
                                 const Manifest& tensors) {
  std::vector<SpaceArray> arrays;
  ListArrays(space, {.name = root}, arrays);
  std::set<std::string> names;
  for (SpaceArray& array : arrays) {
    while (tensors.Find(array.name) || !names.insert(array.name).second) array.name += "_";
  }
  return arrays;
}

std::vector<SpaceArray> ObservedArrays(const v1::JobSpec& spec, const v1::Task& task,
                                       const Manifest& tensors) {
  std::vector<SpaceArray> arrays = ArraysOf(task.observation_space(), "observation", tensors);
  for (SpaceArray& array : arrays) {
    const std::string path = absl::StrJoin(array.keys, ".") + ".";
    array.critic_only = std::ranges::any_of(spec.env().critic_only(), [&](const std::string& key) {
      return path.starts_with(key + ".");
    });
  }
  return arrays;
}

std::string DescribeLayout(std::span<const SpaceArray> arrays) {
  auto layout = nlohmann::ordered_json::array();
  int64_t offset = 0;
  for (const SpaceArray& array : arrays) {
    if (array.Width() == 0 || array.critic_only) continue;
    nlohmann::ordered_json& part = layout.emplace_back();
    part["name"] = array.name;
    part["keys"] = array.keys;
    part["shape"] = array.shape;
    part["offset"] = offset;
    part["width"] = array.Width();
    offset += array.Width();
    if (array.sizes.empty()) continue;
    part["sizes"] = array.sizes;
    part["starts"] = array.starts;
  }
  return layout.dump();
}

}  // namespace eligo
