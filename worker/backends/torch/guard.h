#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "worker/model/graph.h"

namespace eligo::torch_backend {

// Every use of LibTorch goes through here. The work runs on the calling thread alone and without
// autograd.
void Compute(absl::FunctionRef<void()> work);

// The same, where an exception becomes a status. It blames the node that `running` then points to.
absl::Status Guarded(absl::FunctionRef<void()> work, const Node* const& running = nullptr);

}  // namespace eligo::torch_backend
