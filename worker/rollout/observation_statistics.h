// What a shard's rollout adds to the normaliser's statistics (docs/normalization.md).
#pragma once

#include <span>

#include "core/tensor/moments.h"
#include "worker/rollout/observation_rows.h"

namespace eligo {

// Of the first rows, one for each ending. It leaves out idle steps, strays and absent rows.
Moments MeasureObservations(const JobSetup& setup, const ObservationRows& rows,
                            std::span<const Ending> endings, const Moments& running);

}  // namespace eligo
