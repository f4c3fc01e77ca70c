#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "core/tensor/action_units.h"
#include "worker/envs/step.h"

namespace eligo {

// A shard's environments, as the torch module gets them.
struct DeviceEnvironments {
  EnvRange range;

  // The size of each discrete choice, and the units of each continuous action.
  std::vector<int32_t> choices;
  bool masked = false;
  std::vector<ActionUnits> units;

  // A built-in task steps on the device. Any other environment does here, through `step`.
  std::optional<BuiltinMemory> builtin;
  std::function<absl::Status(const Actions&, const Transitions&)> step;
};

}  // namespace eligo
