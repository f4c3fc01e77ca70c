// The model of soft actor-critic (docs/sac.md), as plain functions over one list of tensors.
//
//   observation ─▶ actor ─────▶ logits, means, log σ
//               └▶ features ─┬▶ twins ─▶ [2, options or 1, atoms]
//                     action ┘
#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"
#include "eligo/v1/job.pb.h"
#include "eligo/v1/round.pb.h"
#include "eligo/v1/task.pb.h"
#include "worker/model/graph.h"

namespace eligo {

// The sizes of what the twins take and give, for one sample.
struct TwinShape {
  int64_t input() const { return features + amounts + one_hots; }
  int64_t output() const { return 2 * options * atoms; }

  int64_t features = 0;
  int64_t amounts = 0;  // The continuous actions, from -1 to 1.
  // With several choices, the twins judge the options of one, and are shown what the others chose.
  int64_t one_hots = 0;
  int64_t options = 1;  // Of all choices, or 1 if there are none.
  int64_t atoms = 1;
};

// Each graph has all of the job's parameters, and a gradient for only those that it learns.
struct SoftModel {
  Graph actor;  // What it shares with `features` is learned only there.
  Graph features;
  std::optional<Graph> target_features;  // If `features` learns anything.
  Graph twins;
  Graph target_twins;
  Graph judge;  // The twins with their running statistics, for the gradient at an action.

  TwinShape shape;
  int log_alpha = kNone;  // The entry of the entropy's two weights: for amounts, and for choices.
  v1::Upkeep upkeep;
};

// The value of an atom, of which there are at least two.
double AtomValue(int64_t atom, int64_t atoms);

// Fails with InvalidArgument, naming the action, unless `sac` can take the task's.
absl::Status CheckSoftActions(const v1::Task& task);

// The graph of a resolved job, under any algorithm. Fails as BuildGraph does.
absl::StatusOr<Graph> BuildJobGraph(const v1::JobSpec& spec, const v1::Task& task);

}  // namespace eligo
