#include "core/formats/warm_start.h"

#include <algorithm>

#include "core/base/status_macros.h"
#include "core/job/resolve.h"

namespace eligo {

absl::StatusOr<Weights> WarmStart(const v1::JobSpec& spec, std::string_view file,
                                  const Weights& drawn) {
  const Manifest& manifest = drawn.parameters.manifest();
  ELIGO_ASSIGN_OR_RETURN(Weights weights, ParseInitialWeights(file, manifest, drawn.normalizer,
                                                              spec.normalize().actions()));
  // A resolved job, and so every job.yaml, has a log_std whether or not anyone chose it.
  v1::JobSpec usual = spec;
  usual.mutable_model()->clear_log_std();
  ELIGO_ASSIGN_OR_RETURN(usual, ResolveJob(std::move(usual)));
  const auto entry = manifest.Find("actor.log_std");
  if (entry && spec.model().log_std() != usual.model().log_std()) {
    WithReal(manifest.type(), [&]<typename Real>(Real) {
      std::ranges::fill(weights.parameters.MutableValues<Real>(*entry),
                        static_cast<Real>(spec.model().log_std()));
    });
  }
  return weights;
}

}  // namespace eligo
