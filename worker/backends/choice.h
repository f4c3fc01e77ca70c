// Which backend runs a graph.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "eligo/v1/job.pb.h"
#include "worker/network/network.h"

namespace eligo {

struct BackendChoice {
  bool simd = false;  // Otherwise torch.
  std::string reason;

  std::string_view name() const { return simd ? "simd" : "torch"; }

  // About how many bytes a network takes, with any traces. It allocates nothing, and does not
  // overflow.
  double EstimateMemory(const Graph& graph, const NetworkConfig& config,
                        const TraceLayout& traces = {}) const;

  // `Real` must be the graph's type. The network keeps no reference to the graph.
  template <typename Real>
  absl::StatusOr<std::unique_ptr<Network<Real>>> MakeNetwork(const Graph& graph,
                                                             const NetworkConfig& config) const;
};

// Loads nothing. Fails with InvalidArgument if the backend asked for cannot run the graph, and with
// FailedPrecondition if it cannot here.
absl::StatusOr<BackendChoice> ChooseBackend(v1::Backend asked, const Graph& graph,
                                            std::string_view device);

}  // namespace eligo
