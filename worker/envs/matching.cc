#include "worker/envs/matching.h"

#include <array>
#include <map>
#include <numeric>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/job/task.h"
#include "core/job/wording.h"
#include "core/tensor/manifest.h"
#include "google/protobuf/util/message_differencer.h"
#include "worker/envs/widths.h"

namespace eligo {
namespace {

constexpr std::array kMatchedLists = {&Matching::observation, &Matching::choices,
                                      &Matching::options, &Matching::amounts};

Permutation Unmoved(int64_t size) {
  Permutation places(size);
  std::iota(places.begin(), places.end(), 0);
  return places;
}

Shape ShapeOfArray(const v1::Space& space) {
  const auto& shape = space.has_box()            ? space.box().shape()
                      : space.has_multi_binary() ? space.multi_binary().shape()
                                                 : space.multi_discrete().shape();
  return {shape.begin(), shape.end()};
}

// The size and the start of each element of a Discrete or a MultiDiscrete.
std::pair<Shape, Shape> RangesOfArray(const v1::Space& space) {
  if (space.has_discrete()) return {{space.discrete().size()}, {space.discrete().start()}};
  const v1::Space::MultiDiscrete& many = space.multi_discrete();
  return {{many.sizes().begin(), many.sizes().end()}, {many.starts().begin(), many.starts().end()}};
}

std::string DescribeSpace(const v1::Space& space) {
  if (space.has_dict()) return "a Dict";
  if (space.has_tuple()) return absl::StrCat("a Tuple of ", space.tuple().parts_size());
  const std::string shape = ShapeToString(ShapeOfArray(space));
  if (space.has_box()) return absl::StrCat("a Box ", shape, " of ", Quoted(space.dtype()));
  if (space.has_multi_binary()) return "a MultiBinary " + shape;
  const auto [sizes, starts] = RangesOfArray(space);
  if (sizes.empty()) return "one array";
  return absl::StrCat("a choice of ", ShapeToString(sizes), " from ", ShapeToString(starts));
}

absl::Status Differs(std::string_view where, std::string_view now, std::string_view before) {
  return absl::InvalidArgumentError(
      absl::StrCat(where, " is ", now, ", and the policy's is ", before));
}

// Whether each element means what it did. An array may have been flattened.
bool IsSameArray(const v1::Space& trained, const v1::Space& given, bool action) {
  Shape before = ShapeOfArray(trained);
  Shape now = ShapeOfArray(given);
  std::erase(before, 1);
  std::erase(now, 1);
  const auto kind = [](const v1::Space& space) {
    return std::pair(space.has_box(), space.dtype().starts_with("float"));
  };
  return std::ranges::all_of(before, [](int64_t size) { return size >= 0; }) &&
         ElementCount(before) == ElementCount(now) &&
         (before == now || before.size() == 1 || now.size() == 1) &&
         RangesOfArray(trained) == RangesOfArray(given) &&
         (!action || kind(trained) == kind(given));
}

Matching UnmovedArray(const v1::Space& space, bool action) {
  const int64_t elements = ElementCount(ShapeOfArray(space));
  const Shape sizes = RangesOfArray(space).first;
  const int64_t options = std::reduce(sizes.begin(), sizes.end());
  if (!action) return {.observation = Unmoved(sizes.empty() ? elements : options)};
  if (space.has_box()) return {.amounts = Unmoved(elements)};
  return {.choices = Unmoved(elements), .options = Unmoved(sizes.empty() ? 2 * elements : options)};
}

// Its lists are whole, even if they move nothing.
absl::StatusOr<Matching> MatchSpaces(const v1::Space& trained, const v1::Space& given,
                                     const std::string& where, bool action) {
  if (!HasParts(trained) && !HasParts(given) && IsSameArray(trained, given, action)) {
    return UnmovedArray(given, action);
  }
  if (!HasParts(given) || trained.kind_case() != given.kind_case() ||
      trained.tuple().parts_size() != given.tuple().parts_size()) {
    return Differs(where, DescribeSpace(given), DescribeSpace(trained));
  }
  std::vector<std::pair<std::string, const v1::Space*>> parts;
  ForEachPart(given, [&](const auto& key, const auto& part) { parts.emplace_back(key, &part); });
  // Each of the policy's parts by its key, with its position.
  std::multimap<std::string, std::pair<size_t, const v1::Space*>> left;
  ForEachPart(trained,
              [&](const auto& key, const auto& part) { left.insert({key, {left.size(), &part}}); });
  std::vector<Matching> matched(left.size());  // In the policy's order.
  std::vector<size_t> positions;               // In the environment's.
  for (const auto& [key, part] : parts) {
    const auto found = left.lower_bound(key);
    if (found == left.end() || found->first != key) {
      return absl::InvalidArgumentError(
          absl::StrCat(where, " has the key ", Quoted(key), ", which the policy's lacks"));
    }
    const auto [position, before] = left.extract(found).mapped();
    ELIGO_ASSIGN_OR_RETURN(
        matched[position],
        MatchSpaces(*before, *part, absl::StrCat(where, "[", Quoted(key), "]"), action));
    positions.push_back(position);
  }
  if (!left.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        where, " lacks the key ", Quoted(left.begin()->first), ", which the policy's has"));
  }
  Matching whole;
  for (Permutation Matching::* list : kMatchedLists) {
    std::vector<int64_t> firsts = {0};
    for (const Matching& part : matched) firsts.push_back(firsts.back() + std::ssize(part.*list));
    for (const size_t position : positions) {
      for (const int64_t place : matched[position].*list) {
        (whole.*list).push_back(firsts[position] + place);
      }
    }
  }
  return whole;
}

// A built-in task and a plugin have no spaces, and so no names.
absl::StatusOr<Matching> MatchIfNamed(const v1::Space& trained, const v1::Space& given,
                                      const std::string& where, bool action) {
  const auto absent = [](const v1::Space& space) {
    return space.kind_case() == space.KIND_NOT_SET;
  };
  if (!absent(trained) && !absent(given)) {
    if (google::protobuf::util::MessageDifferencer::Equals(trained, given)) return Matching();
    return MatchSpaces(trained, given, where, action);
  }
  if (!HasParts(trained) && !HasParts(given)) return Matching();
  return Differs(where, DescribeSpace(given), DescribeSpace(trained));
}

// Whether the policy's action has the same choices and amounts, once they are in the same order.
absl::Status CheckActionSizes(const v1::Task& trained, const v1::Task& given,
                              const Permutation& choices) {
  const auto& before = trained.discrete().sizes();
  const auto& now = given.discrete().sizes();
  const int amounts = ContinuousOf(given).low_size();
  bool same = before.size() == now.size() && ContinuousOf(trained).low_size() == amounts &&
              ContinuousOf(trained).high_size() == amounts;
  for (int i = 0; same && i < now.size(); ++i) {
    same = now[i] == before[static_cast<int>(PlaceOf(choices, i))];
  }
  if (same) return absl::OkStatus();
  const auto describe = [](const v1::Task& task) {
    const Shape sizes(task.discrete().sizes().begin(), task.discrete().sizes().end());
    return absl::StrCat(
        sizes.empty() ? "" : absl::StrCat("a choice of ", ShapeToString(sizes), " and "),
        Plural(ContinuousOf(task).low_size(), "real"));
  };
  return Differs("the action", describe(given), describe(trained));
}

}  // namespace

absl::StatusOr<Matching> MatchTasks(const v1::Task& trained, const v1::Task& given) {
  ELIGO_ASSIGN_OR_RETURN(const Matching shown,
                         MatchIfNamed(trained.observation_space(), given.observation_space(),
                                      "the observation", /*action=*/false));
  ELIGO_ASSIGN_OR_RETURN(
      Matching matching,
      MatchIfNamed(trained.action_space(), given.action_space(), "the action", /*action=*/true));
  ELIGO_RETURN_IF_ERROR(CheckActionSizes(trained, given, matching.choices));
  const Permutation& frame = shown.observation;
  if (Moves(frame)) {
    matching.observation.resize(Widths(given).observation);
    for (size_t i = 0; i < matching.observation.size(); ++i) {
      matching.observation[i] = i - i % frame.size() + frame[i % frame.size()];
    }
  }
  for (Permutation Matching::* list : kMatchedLists) {
    if (!Moves(matching.*list)) (matching.*list).clear();
  }
  return matching;
}

}  // namespace eligo
