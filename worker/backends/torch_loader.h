// The torch backend as seen from outside its module. Loading LibTorch takes longer than solving a
// small task, so it waits until a backend is needed.
#pragma once

#include "absl/status/statusor.h"
#include "core/base/status_macros.h"
#include "worker/backends/torch/module.h"

namespace eligo {

// The module is in lib/eligo beside the program's bin. If it is not, and ELIGO_TORCH_BUILDER names
// a program, loading runs that first. Fails with FailedPrecondition if there is neither.
absl::Status CheckTorchAvailable();

// Thread-safe. The module stays loaded for the life of the process.
absl::StatusOr<const void*> FindInTorchModule(const char* symbol);

// One of the structs that the module exports.
template <typename Exported>
absl::StatusOr<const Exported*> LoadFromTorch() {
  ELIGO_ASSIGN_OR_RETURN(const void* address, FindInTorchModule(Exported::kSymbol));
  return static_cast<const Exported*>(address);
}

// About how many bytes a network and any traces take at their peak, without LibTorch's own.
double EstimateTorchMemory(const Graph& graph, const NetworkConfig& config,
                           const TraceLayout& traces);

}  // namespace eligo
