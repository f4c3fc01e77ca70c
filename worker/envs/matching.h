// Matches an environment's spaces to those that a policy was trained on, part by part and by name.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "eligo/v1/task.pb.h"

namespace eligo {

// For each of some values, its place among the policy's. One that moves nothing may
// be empty.
using Permutation = std::vector<int64_t>;

inline int64_t PlaceOf(const Permutation& places, int64_t i) {
  return places.empty() ? i : places[i];
}
inline bool Moves(const Permutation& places) { return !std::ranges::is_sorted(places); }

// Of the environment's values, as Widths names them. A list is empty unless it moves something.
struct Matching {
  Permutation observation;  // With all frames of a history.
  Permutation choices;
  Permutation options;
  Permutation amounts;
};

// The keys of a Dict may be in another order, and bounds and the types of observations may differ.
// Any other difference fails with InvalidArgument, which names the part. `trained` may be from a
// file, and `given` is an environment's own.
absl::StatusOr<Matching> MatchTasks(const v1::Task& trained, const v1::Task& given);

}  // namespace eligo
