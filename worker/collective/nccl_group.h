#pragma once

#include <memory>

#include "worker/collective/group.h"

namespace eligo {

// For each id, NCCL starts a thread and a listener that end only once every rank has joined. So a
// process gives out no more ids after this many were in vain.
inline constexpr int kMostUnformedGroups = 64;

// NCCL on the CUDA device of that index.
std::unique_ptr<Collective> MakeNccl(int device);

}  // namespace eligo
