#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "worker/backends/backend.h"

namespace eligo::torch_backend {

template <typename Real>
absl::StatusOr<std::unique_ptr<Backend<Real>>> MakeBackend(const Graph& graph,
                                                           const BackendConfig& config);

}  // namespace eligo::torch_backend
