// Which elements of the observation are not normalised one by one (docs/normalization.md).
#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "eligo/v1/job.pb.h"
#include "eligo/v1/task.pb.h"
#include "worker/model/graph.h"

namespace eligo {

struct ObservationUses {
  struct Member {
    int64_t element = 0;
    int64_t flag = kNone;  // The element that says whether its row is absent,
    bool absent = false;   // and what that then is.
  };
  // Elements that share their statistics, since they meet the same weights.
  using Group = std::vector<Member>;

  // Takes a resolved job, and the graph that was built for it. Fails with InvalidArgument if
  // `normalize.masks` does not fit the task.
  static absl::StatusOr<ObservationUses> Of(const v1::JobSpec& spec, const v1::Task& task,
                                            const Graph& graph);

  std::vector<bool> raw;  // By element: it reaches the model as it is. Empty if none does.
  std::vector<Group> groups;
};

}  // namespace eligo
