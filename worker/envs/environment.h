#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "eligo/v1/job.pb.h"
#include "eligo/v1/round.pb.h"
#include "eligo/v1/task.pb.h"
#include "worker/envs/step.h"

namespace eligo {

// Each says what is wrong, and what to do.
using Flaws = std::vector<std::string>;

// A batch of environments that step together. One that ends is reset in the same step, or idles
// until it is. Not thread-safe. After an error, only the destructor may be called.
class Environment {
 public:
  virtual ~Environment() = default;

  virtual const v1::Task& task() const = 0;

  // Begins each environment's first episode. This or Restore comes first, once. Only the trial
  // calls Restore later, to go back to the start.
  virtual absl::Status Start(const Observations& out) = 0;

  virtual absl::Status Step(const Actions& actions, const Transitions& out) = 0;

  // All that a new batch of the same job and range needs to go on with the same bits.
  virtual std::string Save() const = 0;

  // Goes on from Save's state, which is checked, and writes the observations that were current
  // then. `abandoned` [envs] is set where an episode could not be brought back and a new one has
  // begun.
  virtual absl::Status Restore(std::string_view state, const Observations& out,
                               std::span<uint8_t> abandoned) = 0;

  // Of the episode that this environment ended in the last step, as v1::Episode has them.
  virtual std::span<const double> metrics(int /*env*/) const { return {}; }

  // Where its code is from, and what looks odd about that. Only a trial's copies know.
  virtual v1::Trial Survey() const { return {}; }

  // What would make training on it go wrong, by all that it has shown so far. Only a trial's copies
  // know. It may be asked after an error too, and may then fail.
  virtual absl::StatusOr<Flaws> FindFlaws() { return Flaws(); }

  // Nothing unless this is a built-in task with nothing around it. It lasts as long as the batch.
  virtual std::optional<BuiltinMemory> builtin() { return std::nullopt; }
};

// Any thread may call it.
using EnvironmentFactory = std::function<absl::StatusOr<std::unique_ptr<Environment>>(
    const v1::EnvSpec&, const EnvRange&)>;

// Whether one object of the user's holds all environments of a batch. See lockstep.h.
inline bool StepsInLockstep(const v1::EnvSpec& spec) {
  return spec.has_vector() || spec.has_envpool();
}

// The value of whichever member of `kind` is set, such as "CartPole-v1".
inline std::string NameOf(const v1::EnvSpec& spec) {
  const auto* kind = v1::EnvSpec::descriptor()->FindFieldByNumber(spec.kind_case());
  return kind == nullptr ? "" : v1::EnvSpec::GetReflection()->GetString(spec, kind);
}

}  // namespace eligo
