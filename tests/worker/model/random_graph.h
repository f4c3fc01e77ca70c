// Seeded random models, for the properties of the builder and of the backends.
#pragma once

#include <cstdint>

#include "core/tensor/manifest.h"
#include "eligo/v1/model.pb.h"

namespace eligo {

struct RandomGraph {
  Shape observation;
  // Valid and resolved, with nodes named "n0", "n1" and so on, declared in any order.
  v1::ModelSpec model;
};

RandomGraph MakeRandomGraph(uint64_t seed);

}  // namespace eligo
