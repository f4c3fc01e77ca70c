// The torch module is the shared library with all that uses LibTorch. Each folder that adds to it
// exports one constant struct of functions, which names its symbol, for LoadFromTorch. The module
// is built together with the program that loads it, so C++ types cross between the two.
#pragma once

#include <memory>
#include <tuple>

#include "absl/status/statusor.h"
#include "worker/backends/torch/export.h"
#include "worker/network/network.h"

namespace eligo {

struct TorchNetworks {
  static constexpr char kSymbol[] = "kEligoTorchNetworks";

  template <typename Real>
  using Factory = absl::StatusOr<std::unique_ptr<Network<Real>>> (*)(const Graph&,
                                                                     const NetworkConfig&);

  std::tuple<Factory<float>, Factory<double>> factories;
};

}  // namespace eligo
