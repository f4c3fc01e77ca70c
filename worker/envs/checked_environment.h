#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "worker/envs/environment.h"
#include "worker/envs/logbook.h"

namespace eligo {

// A job's environments, and how many steps each has taken. Whatever they give is checked, and an
// error names the environment, its step and the index. See Environment.
class CheckedEnvironment {
 public:
  // Fails with FailedPrecondition unless the new environments have that task.
  static absl::StatusOr<std::unique_ptr<CheckedEnvironment>> Create(
      const EnvironmentFactory& make_environment, const v1::EnvSpec& spec, const v1::Task& task,
      EnvRange range);

  // `name` is for messages.
  CheckedEnvironment(std::string name, const EnvRange& range,
                     std::unique_ptr<Environment> environment);

  // `clock` is that of any environments that these replace.
  absl::Status Start(const Observations& out, uint64_t clock = 0);
  absl::Status Restore(std::string_view state, uint64_t clock, const Observations& out,
                       std::span<uint8_t> abandoned);
  absl::Status Step(const Actions& actions, const Transitions& out);
  // Counts steps that a device has taken on its copy of a built-in task.
  void CountSteps(int steps) { clock_ += steps; }

  const EnvRange& range() const { return range_; }
  uint64_t clock() const { return clock_; }
  Environment& unchecked() const { return *environment_; }
  Logbook& logbook() { return logbook_; }

  // `values` has a row of `width` for each environment from `first_env`, or a scalar if that is 0.
  template <typename T>
  absl::Status CheckFinite(std::string_view what, std::span<const T> values, size_t width,
                           size_t first_env = 0) const;
  // `env` counts from the batch's first.
  absl::Status Fault(size_t env, uint64_t step, std::string_view what) const;

 private:
  absl::Status CheckObservations(const Observations& observations) const;

  const std::string name_;
  const EnvRange range_;
  const size_t width_;
  const std::unique_ptr<Environment> environment_;
  Logbook logbook_;
  uint64_t clock_ = 0;
};

}  // namespace eligo
