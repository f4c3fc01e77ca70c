// All that the torch module exports. It is built together with the program that loads it, so C++
// types cross between the two.
#pragma once

#include <memory>
#include <string>
#include <tuple>

#include "absl/status/statusor.h"
#include "core/machine.h"
#include "worker/backends/backend.h"
#include "worker/backends/device_rollout.h"
#include "worker/collective/group.h"

namespace eligo {

struct Gpu {
  std::string model;
  std::function<GpuMemory()> memory;  // As it is now. Thread-safe.
  std::shared_ptr<Collective> collective;
};

struct TorchModule {
  template <typename Real>
  using Factory = absl::StatusOr<std::unique_ptr<Backend<Real>>> (*)(const Graph&,
                                                                     const BackendConfig&);

  std::tuple<Factory<float>, Factory<double>> factories;
  absl::StatusOr<std::unique_ptr<DeviceRollout>> (*make_rollout)(const Graph&, const BackendConfig&,
                                                                 DeviceJob);
  // Fails with FailedPrecondition, saying what is missing: CUDA in this build, the driver or the
  // GPU.
  absl::StatusOr<Gpu> (*open_gpu)(int index);
};

}  // namespace eligo

extern "C" __attribute__((visibility("default"))) const eligo::TorchModule* EligoTorchModule();
