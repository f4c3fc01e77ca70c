#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "eligo/v1/task.pb.h"

namespace eligo {

enum class Ending : uint8_t {
  kNone,
  kTerminated,  // Also on the very step of the time limit.
  kTruncated,
};

// Every span below belongs to the caller, and has one row per environment.

// The span that fits the task is filled.
struct Actions {
  std::span<const int32_t> discrete;  // [envs, choices]
  std::span<const float> continuous;  // [envs, dimensions], within the task's bounds
};

// What the next actions are chosen from.
struct Observations {
  std::span<float> values;   // [envs, observation size]
  std::span<uint8_t> masks;  // [envs, options], 1 where legal; empty unless the task is masked
};

struct Transitions {
  std::span<double> rewards;  // [envs]
  std::span<Ending> endings;  // [envs]
  // [envs, observation size]. Written only in the rows of episodes that ended.
  std::span<float> last_observations;
  // Where an episode ended, this is the first observation of the next one.
  Observations next;
};

// Which of a job's environments a batch holds. An environment's episodes depend on the seed, its
// own index and its actions, and on nothing else in the batch.
struct EnvRange {
  uint64_t seed = 0;
  uint32_t first = 0;
  int count = 1;
};

// A batch of environments that step together. One that ends is reset in the same step. Not
// thread-safe. After an error, only the destructor may be called.
class Environment {
 public:
  virtual ~Environment() = default;

  virtual const v1::Task& task() const = 0;

  // Begins each environment's first episode. This or Restore comes first, once.
  virtual absl::Status Start(const Observations& out) = 0;

  virtual absl::Status Step(const Actions& actions, const Transitions& out) = 0;

  // All that a new batch of the same job and range needs to go on with the same bits.
  virtual std::string Save() const = 0;

  // Goes on from Save's state, which is checked, and writes the observations that were current
  // then. `abandoned` [envs] is set where an episode could not be brought back and a new one has
  // begun.
  virtual absl::Status Restore(std::string_view state, const Observations& out,
                               std::span<uint8_t> abandoned) = 0;
};

}  // namespace eligo
