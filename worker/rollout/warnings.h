#pragma once

#include <string>
#include <vector>

#include "worker/rollout/setup.h"

namespace eligo {

// Where the job's model or settings probably do not suit its task.
std::vector<std::string> TaskWarnings(const JobSetup& setup);

}  // namespace eligo
