#include "worker/model/initial_weights.h"

#include "core/base/random.h"

namespace eligo {

TensorList InitialParameters(const Graph& graph, uint64_t seed) {
  TensorList parameters = TensorList::Uninitialized(graph.parameters);
  WithReal(graph.parameters.type(), [&]<typename Real>(Real) {
    for (int entry = 0; entry < graph.parameters.entries(); ++entry) {
      const auto [mean, deviation] = graph.initializers[entry];
      RandomStream random(seed, Purpose::kInitialWeights, entry, 0);
      for (Real& value : parameters.MutableValues<Real>(entry)) {
        value = deviation == 0 ? mean : mean + deviation * random.Normal();
      }
    }
  });
  return parameters;
}

}  // namespace eligo
