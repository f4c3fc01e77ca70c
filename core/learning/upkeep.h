// What an update does to parameters beside the optimiser's step, as v1::Upkeep defines it. The
// upkeep must have passed Layout::Of.
#pragma once

#include <cstdint>
#include <vector>

#include "core/tensor/tensor_list.h"
#include "eligo/v1/round.pb.h"

namespace eligo {

// By entry, whether the optimiser leaves it alone in this update. It may be empty for none.
std::vector<bool> RestingEntries(const v1::Upkeep& upkeep, const Manifest& parameters,
                                 bool actor_learns);

// After the optimiser's step. The gradient is a sum over so many samples.
void KeepUp(const v1::Upkeep& upkeep, const TensorList& gradient, int64_t samples,
            TensorList& parameters);

}  // namespace eligo
