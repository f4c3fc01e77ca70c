#include "core/formats/warm_start.h"

#include <algorithm>

#include "core/base/status_macros.h"

namespace eligo {

absl::StatusOr<Weights> WarmStart(const v1::JobSpec& spec, std::string_view file,
                                  const Weights& drawn) {
  const Manifest& manifest = drawn.parameters.manifest();
  ELIGO_ASSIGN_OR_RETURN(Weights weights, ParseInitialWeights(file, manifest, drawn.normalizer,
                                                              spec.normalize().actions()));
  // The releases that had only the first normaliser gave every job a log_std, chosen or not.
  const bool chosen = spec.model().has_log_std() && spec.normalize().version() > 1;
  if (const auto entry = manifest.Find("actor.log_std"); entry && chosen) {
    WithReal(manifest.type(), [&]<typename Real>(Real) {
      std::ranges::fill(weights.parameters.MutableValues<Real>(*entry),
                        static_cast<Real>(spec.model().log_std()));
    });
  }
  return weights;
}

}  // namespace eligo
