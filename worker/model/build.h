// The builder, which checks a job's model against its task (docs/models.md).
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "eligo/v1/model.pb.h"
#include "eligo/v1/task.pb.h"
#include "worker/model/graph.h"

namespace eligo {

struct CriticOptions {
  std::vector<std::string> own_parts;  // `env.critic_only`
  bool deep = false;                   // The algorithm adds hidden layers to the critic.
};

// Takes the model of a resolved job. Quick whatever its sizes, since it allocates no tensor. Fails
// with InvalidArgument, naming the node or the limit.
absl::StatusOr<Graph> BuildGraph(const v1::ModelSpec& model, const v1::Task& task, DataType type,
                                 const CriticOptions& critic = {}, bool in_game = false);

}  // namespace eligo
