// Builds models that a test writes as a job file does.
#pragma once

#include <string_view>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/job/job_file.h"
#include "tests/worker/model/tasks.h"
#include "worker/model/build.h"

namespace eligo {

// `model` is the YAML after "model:".
inline absl::StatusOr<Graph> BuildModel(std::string_view model, const v1::Task& task) {
  ELIGO_ASSIGN_OR_RETURN(
      const v1::JobSpec job,
      ParseJob(absl::StrCat("env: {builtin: Any}\nstop: {steps: 1}\nmodel: ", model), "job.yaml"));
  return BuildGraph(job.model(), task, DataType::kFloat32);
}

// A graph of these nodes with both heads on the one named "out", for a choice of three.
inline absl::StatusOr<Graph> BuildNodes(std::string_view nodes, const Shape& observation = {4}) {
  return BuildModel(absl::StrCat("{graph: {actor: out, critic: out, nodes: [", nodes, "]}}"),
                    DiscreteTask(observation, {3}));
}

}  // namespace eligo
