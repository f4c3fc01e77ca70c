// What a job that has `model.init_from` starts with (docs/runs.md).
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "core/formats/policy.h"
#include "worker/model/graph.h"

namespace eligo {

// The weights of a safetensors file, for a resolved job and its environment's task. Those of a
// policy are changed so that it acts as it did: parts are matched by name, and actions keep the
// environment's units. Any other file says nothing of its task, and is taken as it is. A
// `model.log_std` replaces the file's. The tensors that it does not take stay as they are
// in `fresh`. Fails with InvalidArgument, naming what does not fit.
absl::StatusOr<Weights> WarmStart(const v1::JobSpec& spec, const v1::Task& task,
                                  std::string_view file, Weights fresh);

// Whether the job is to learn that policy's actions, since its weights would act otherwise here.
// That is so if another algorithm has trained it, unless the two have the same model.
bool IsOtherActor(const v1::JobSpec& spec, const Graph& graph, const Policy& source);

}  // namespace eligo
