#pragma once

#include <cstdint>
#include <string_view>

#include "worker/device/kernels/rollout.h"

namespace eligo::device {

// A device's copy of a BuiltinMemory.
struct BuiltinTask {
  int64_t max_steps;
  const void* rules;
  void* states;
  BuiltinMemory::Episode* episodes;
};

// Answers the actions in the rollout's exchange, as BuiltinBatch would. The exchange's packing must
// be all floats.
void StepBuiltin(Operations& device, std::string_view name, const BuiltinTask& task,
                 const Rollout& rollout);

}  // namespace eligo::device
