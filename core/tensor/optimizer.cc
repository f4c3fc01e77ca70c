#include "core/tensor/optimizer.h"

#include <algorithm>
#include <span>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/vectorize.h"

namespace eligo {
namespace {

// A moment that the step does not use may be null.
template <typename Real, typename Step>
ELIGO_VECTORIZED void StepValues(const Step step, std::span<const Real> gradient, Real scale,
                                 Real* __restrict first, Real* __restrict second,
                                 Real* __restrict values) {
  Real unused = 0;
  for (size_t i = 0; i < gradient.size(); ++i) {
    step(scale * gradient[i], Step::kMoments > 1 ? first[i] : unused,
         Step::kMoments > 0 ? second[i] : unused, values[i]);
  }
}

absl::Status CheckCovers(const TensorList& list, const Manifest& gradient) {
  ELIGO_RETURN_IF_ERROR(list.manifest().CheckSameEntries(gradient));
  for (int entry = 0; entry < gradient.entries(); ++entry) {
    if (list.manifest()[entry].unset && !gradient[entry].unset) {
      return absl::InvalidArgumentError(
          absl::StrCat("\"", gradient[entry].name, "\" has a gradient, but is not learned"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

OptimizerState OptimizerState::Initial(v1::OptimizerKind kind, const Manifest& learned) {
  OptimizerState state{.steps = std::vector<int64_t>(learned.entries())};
  if (MomentCount(kind) > 1) state.first_moment = TensorList::Zeros(learned);
  if (MomentCount(kind) > 0) state.second_moment = TensorList::Zeros(learned);
  return state;
}

absl::StatusOr<OptimizerState> OptimizerState::Of(v1::OptimizerKind kind, const Manifest& learned,
                                                  Buffer first_moment, Buffer second_moment,
                                                  absl::Span<const int64_t> steps) {
  const auto possible = [](int64_t count) { return count >= 0 && count < int64_t{1} << 62; };
  if (std::ssize(steps) != learned.entries() || !std::ranges::all_of(steps, possible)) {
    return absl::InvalidArgumentError("the optimiser's counts of steps are impossible");
  }
  OptimizerState state{.steps = {steps.begin(), steps.end()}};
  ELIGO_ASSIGN_OR_RETURN(state.first_moment,
                         TensorList::FromBuffer(MomentCount(kind) > 1 ? learned : Manifest(),
                                                std::move(first_moment)));
  ELIGO_ASSIGN_OR_RETURN(state.second_moment,
                         TensorList::FromBuffer(MomentCount(kind) > 0 ? learned : Manifest(),
                                                std::move(second_moment)));
  return state;
}

absl::Status Ascend(const v1::OptimizerSpec& spec, const TensorList& gradient, const StepSize& size,
                    OptimizerState& state, TensorList& parameters) {
  const Manifest& manifest = gradient.manifest();
  ELIGO_RETURN_IF_ERROR(CheckCovers(parameters, manifest));
  if (spec.kind() != v1::OPTIMIZER_KIND_SGD) {
    ELIGO_RETURN_IF_ERROR(CheckCovers(state.second_moment, manifest));
  }
  const auto rate_of = [&](int entry) {
    return parameters.manifest()[entry].critic_only ? size.critic_learning_rate
                                                    : size.learning_rate;
  };
  const auto rests = [&](int entry) {
    return manifest[entry].unset || (!size.resting.empty() && size.resting[entry]);
  };
  const FlushSubnormals flush;
  WithReal(manifest.type(), [&]<typename Real>(Real) {
    // Neighbours that take the same step take it together, as one run of values.
    for (int entry = 0, end = 1; entry < manifest.entries(); entry = end++) {
      if (rests(entry)) continue;
      const double rate = rate_of(entry);
      const int64_t step = ++state.steps[entry];
      while (end < manifest.entries() && !rests(end) && rate_of(end) == rate &&
             state.steps[end] + 1 == step) {
        ++state.steps[end++];
      }
      const auto values = [entry](TensorList& list) {
        return list.MutableValues<Real>(entry).data();
      };
      const std::span<const Real> g(gradient.Values<Real>(entry).data(),
                                    manifest.offset(end) - manifest.offset(entry));
      const auto take = [&]<typename Step>(const Step& rule) {
        StepValues<Real>(
            rule, g, size.gradient_scale, Step::kMoments > 1 ? values(state.first_moment) : nullptr,
            Step::kMoments > 0 ? values(state.second_moment) : nullptr, values(parameters));
      };
      switch (spec.kind()) {
        case v1::OPTIMIZER_KIND_SGD:
          take(SgdStep<Real>(ConstantsOf(spec), rate, step));
          break;
        case v1::OPTIMIZER_KIND_RMSPROP:
          take(RmsPropStep<Real>(ConstantsOf(spec), rate, step));
          break;
        default:
          take(AdamStep<Real>(ConstantsOf(spec), rate, step));
      }
    }
  });
  return absl::OkStatus();
}

}  // namespace eligo
