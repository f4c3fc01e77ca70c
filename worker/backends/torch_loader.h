// The torch backend as seen from outside its module. Loading LibTorch takes longer than solving a
// small task, so it waits until a backend is needed.
#pragma once

#include "absl/status/statusor.h"
#include "worker/backends/torch/module.h"

namespace eligo {

// The module is in lib/eligo beside the program's bin. If it is not, and ELIGO_TORCH_BUILDER names a
// program, loading runs that first. Fails with FailedPrecondition if there is neither.
absl::Status CheckTorchAvailable();

// Thread-safe. The module stays loaded for the life of the process.
absl::StatusOr<const TorchModule*> LoadTorchModule();

// About how many bytes a backend takes at its peak, without LibTorch's own.
double EstimateTorchMemory(const Graph& graph, const BackendConfig& config);

}  // namespace eligo
