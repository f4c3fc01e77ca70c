// The trace rule's update on a device's operations.
#pragma once

#include <cstdint>
#include <memory>

#include "worker/algorithms/traces/rule.h"
#include "worker/device/kernels/rollout.h"

namespace eligo::traces {

// In Settings::scheduled.
enum : uint8_t { kEntropyWeight };

// The figures.
enum : uint8_t { kTraceSlot = device::kFirstOwnSlot };

// For LoadFromTorch.
struct Kernels {
  static constexpr char kSymbol[] = "kEligoTraceKernels";

  std::unique_ptr<device::Updates> (*make)(device::Operations&, device::Network&,
                                           const device::Rollout&, const Rule&);
};

}  // namespace eligo::traces
