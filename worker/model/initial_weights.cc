#include "worker/model/initial_weights.h"

#include "core/random.h"

namespace eligo {

TensorList InitialParameters(const Graph& graph, uint64_t seed) {
  TensorList parameters = TensorList::Uninitialized(graph.parameters);
  WithReal(graph.parameters.type(), [&]<typename Real>(Real) {
    for (int slot = 0; slot < graph.parameters.slots(); ++slot) {
      const auto [mean, deviation] = graph.initializers[slot];
      RandomStream random(seed, Purpose::kInitialWeights, slot, 0);
      for (Real& value : parameters.MutableValues<Real>(slot)) {
        value = deviation == 0 ? mean : mean + deviation * random.Normal();
      }
    }
  });
  return parameters;
}

}  // namespace eligo
