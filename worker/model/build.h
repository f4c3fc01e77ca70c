// The builder, which checks a job's model against its task (docs/models.md).
#pragma once

#include "absl/status/statusor.h"
#include "eligo/v1/model.pb.h"
#include "eligo/v1/task.pb.h"
#include "worker/model/graph.h"

namespace eligo {

// Takes the model of a resolved job. Quick whatever its sizes, since it allocates no tensor. Fails
// with InvalidArgument, naming the node or the limit.
absl::StatusOr<Graph> BuildGraph(const v1::ModelSpec& model, const v1::Task& task, DataType type);

}  // namespace eligo
