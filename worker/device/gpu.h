// A GPU, as seen from outside the torch module.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/base/machine.h"
#include "worker/collective/group.h"

namespace eligo {

struct Gpu {
  std::string model;
  std::function<GpuMemory()> memory;  // As it is now. Thread-safe.
  // Fails once an error such as an illegal address has ended CUDA's context, which only a new
  // process can mend. Thread-safe.
  std::function<absl::Status()> health;
  std::shared_ptr<Collective> collective;
};

// For LoadFromTorch.
struct Gpus {
  static constexpr char kSymbol[] = "kEligoGpus";

  // Fails with NotFound if CUDA in this build, the driver or the GPU is missing, and with
  // FailedPrecondition if the GPU cannot be used.
  absl::StatusOr<Gpu> (*open)(int index);
};

}  // namespace eligo
