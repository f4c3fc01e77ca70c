#include "worker/model/initial_weights.h"

#include <algorithm>

#include "core/base/random.h"

namespace eligo {

TensorList InitialParameters(const Graph& graph, uint64_t seed) {
  TensorList parameters = TensorList::Uninitialized(graph.parameters);
  WithReal(graph.parameters.type(), [&]<typename Real>(Real) {
    for (int entry = 0; entry < graph.parameters.entries(); ++entry) {
      const auto [mean, deviation, ramp_size, ramp_end, copy_of] = graph.initializers[entry];
      RandomStream random(seed, Purpose::kInitialWeights, entry, 0);
      const std::span<Real> values = parameters.MutableValues<Real>(entry);
      if (copy_of != kNone) continue;
      for (Real& value : values) {
        value = deviation == 0 ? mean : mean + deviation * random.Normal();
      }
      for (int64_t i = 1; i < ramp_size; ++i) values[i] += ramp_end * i / (ramp_size - 1);
    }
  });
  MakeCopies(graph, parameters);
  return parameters;
}

void MakeCopies(const Graph& graph, TensorList& parameters) {
  WithReal(graph.parameters.type(), [&]<typename Real>(Real) {
    for (int entry = 0; entry < graph.parameters.entries(); ++entry) {
      const int source = graph.initializers[entry].copy_of;
      if (source == kNone) continue;
      const std::span<Real> values = parameters.MutableValues<Real>(entry);
      std::ranges::copy(parameters.Values<Real>(source), values.begin());
    }
  });
}

}  // namespace eligo
