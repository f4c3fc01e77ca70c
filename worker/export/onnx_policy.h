// A policy as an ONNX model, from raw observation and mask to greedy action (docs/export.md). It
// needs neither the policy's environment nor a backend.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "core/formats/policy.h"
#include "worker/model/graph.h"

namespace eligo {

// The contents of a whole ONNX file. Fails with InvalidArgument if the policy's tensors, task and
// model do not fit each other, or if the file would pass ONNX's limit of 2 GiB. With `parts`,
// each array of a Dict or Tuple observation is an input of its own.
absl::StatusOr<std::string> ExportOnnx(const Policy& policy, bool parts = false);

// The same model with its tensors as further inputs, by the names that they have in a policy file.
// It is stored in that file, so that other languages can run the policy without knowing eligo's
// operations. Empty if it would pass 1 MiB.
std::string OnnxOutline(const v1::JobSpec& spec, const v1::Task& task, const Graph& graph);

// The same for drawn actions. One more input, "noise", has a Gumbel draw for each option and then a
// normal one for each continuous action. One more output, "value", is the critic's.
std::string OnnxSamplingOutline(const v1::JobSpec& spec, const v1::Task& task, const Graph& graph);

}  // namespace eligo
