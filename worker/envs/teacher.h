// Where the actions come from that a policy imitates (docs/starting.md).
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/envs/step.h"

namespace eligo {

// The numbers are shared with Python.
enum class Moment : uint8_t { kLater, kFirst, kIdle };

// Observations, each with the action that a teacher took. Each list has a row for each.
struct Lessons {
  size_t size() const { return moments.size(); }

  std::vector<Moment> moments;      // Within their episodes.
  std::vector<float> observations;  // As the model gets them, but raw.
  std::vector<uint8_t> masks;
  std::vector<int32_t> choices;
  std::vector<float> amounts;  // In the environment's units.
};

// One for each shard. Not thread-safe.
class Teacher {
 public:
  virtual ~Teacher() = default;

  // Fills in the actions of one rollout [steps, envs], which begins at row `first`. A teacher may
  // have a state, so it gets the rollouts in order. `seed` is for whatever it draws.
  virtual absl::Status Label(Lessons& lessons, size_t first, uint32_t seed) = 0;
};

// For rollouts of that size.
using TeacherFactory = std::function<absl::StatusOr<std::unique_ptr<Teacher>>(int steps, int envs)>;

}  // namespace eligo
