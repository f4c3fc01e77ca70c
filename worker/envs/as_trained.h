// Lets a policy play in an environment whose spaces match its own, but are not the same.
#pragma once

#include "worker/envs/environment.h"
#include "worker/envs/matching.h"

namespace eligo {

struct TrainedView {
  v1::Task task;
  EnvironmentFactory make_environment;
};

// The environments of that factory, which have the task `given`, with the order of parts and the
// bounds that were `trained`. They take actions in their own units, and clip them to their own
// bounds. The matching is that of the two tasks.
TrainedView AsTrained(const v1::Task& trained, const v1::Task& given, const Matching& matching,
                      EnvironmentFactory make_environment);

}  // namespace eligo
