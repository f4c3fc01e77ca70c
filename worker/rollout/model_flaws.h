#pragma once

#include "worker/envs/environment.h"
#include "worker/model/graph.h"

namespace eligo {

// Where the model would learn from something other than its author means.
Flaws ModelFlaws(const Graph& graph);

}  // namespace eligo
