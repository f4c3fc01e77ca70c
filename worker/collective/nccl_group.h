#pragma once

#include <memory>

#include "worker/collective/group.h"

namespace eligo {

// NCCL on the CUDA device of that index.
std::unique_ptr<Collective> MakeNccl(int device);

}  // namespace eligo
