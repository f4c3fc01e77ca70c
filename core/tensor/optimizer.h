#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "core/tensor/optimizer_rule.h"
#include "core/tensor/tensor_list.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// How many moments it keeps. One is the second alone.
constexpr int MomentCount(v1::OptimizerKind kind) {
  return kind == v1::OPTIMIZER_KIND_ADAM ? 2 : kind == v1::OPTIMIZER_KIND_SGD ? 0 : 1;
}

// What SGD, RMSProp or Adam remembers. A moment that the optimiser does not use is empty.
struct OptimizerState {
  // `learned` has the parameters' entries, unset where they never get a gradient.
  static OptimizerState Initial(v1::OptimizerKind kind, const Manifest& learned);
  // Fails with InvalidArgument unless the parts are those of such an optimiser.
  static absl::StatusOr<OptimizerState> Of(v1::OptimizerKind kind, const Manifest& learned,
                                           Buffer first_moment, Buffer second_moment,
                                           absl::Span<const int64_t> steps);

  TensorList first_moment;
  TensorList second_moment;
  std::vector<int64_t> steps;  // By entry.
};

inline OptimizerConstants ConstantsOf(const v1::OptimizerSpec& spec) {
  return {spec.alpha(), spec.beta1(), spec.beta2(), spec.epsilon()};
}

struct StepSize {
  double gradient_scale = 1;  // The direction is the gradient times this.
  double learning_rate = 0;
  double critic_learning_rate = 0;  // For the tensors that are marked `critic_only`.
  std::vector<bool> resting;        // By entry, or empty. These count as if they had no gradient.
};

// One step uphill, with PyTorch's definitions and the same bits on every CPU. A parameter
// whose gradient is unset keeps its value and its moments. Fails, changing nothing, if the entries
// differ.
absl::Status Ascend(const v1::OptimizerSpec& spec, const TensorList& gradient, const StepSize& size,
                    OptimizerState& state, TensorList& parameters);

}  // namespace eligo
