// All that the torch module exports. It is built together with the program that loads it, so C++
// types cross between the two.
#pragma once

#include <memory>
#include <tuple>

#include "absl/status/statusor.h"
#include "worker/backends/backend.h"

namespace eligo {

struct TorchModule {
  template <typename Real>
  using Factory = absl::StatusOr<std::unique_ptr<Backend<Real>>> (*)(const Graph&,
                                                                     const BackendConfig&);

  std::tuple<Factory<float>, Factory<double>> factories;
};

}  // namespace eligo

extern "C" __attribute__((visibility("default"))) const eligo::TorchModule* EligoTorchModule();
