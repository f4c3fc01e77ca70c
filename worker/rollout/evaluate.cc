#include "worker/rollout/evaluate.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/vectorize.h"
#include "core/job/wording.h"
#include "google/protobuf/util/message_differencer.h"
#include "worker/rollout/actor.h"

namespace eligo {
namespace {

// Episode i is played by environment i mod kEnvs. The model always sees a batch of this size, so
// that no episode depends on how many there are.
constexpr int kEnvs = 16;

// The same tensors in the manifest's order.
template <typename Real>
absl::StatusOr<TensorList> Arrange(const TensorList& given, const Manifest& manifest) {
  const Manifest& have = given.manifest();
  if (have.type() != manifest.type() || have.entries() != manifest.entries()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the policy has ", have.entries(), " tensors of ", NameOf(have.type()),
        ", but its model needs ", manifest.entries(), " of ", NameOf(manifest.type())));
  }
  for (const TensorInfo& needed : manifest.tensors()) {
    const std::optional<int> entry = have.Find(needed.name);
    if (!entry || have[*entry].shape != needed.shape || have[*entry].unset) {
      return absl::InvalidArgumentError(absl::StrCat("the policy lacks the tensor ",
                                                     Quoted(needed.name), " of shape ",
                                                     ShapeToString(needed.shape)));
    }
  }
  TensorList arranged = TensorList::Uninitialized(manifest);
  for (int entry = 0; entry < manifest.entries(); ++entry) {
    std::ranges::copy(given.Values<Real>(*have.Find(manifest[entry].name)),
                      arranged.MutableValues<Real>(entry).begin());
  }
  return arranged;
}

template <typename Real>
absl::StatusOr<std::vector<EpisodeResult>> Play(const JobSetup& setup, const Policy& policy,
                                                const EvaluationOptions& options) {
  Weights weights = {.normalizer = policy.weights.normalizer};
  ELIGO_ASSIGN_OR_RETURN(weights.parameters,
                         Arrange<Real>(policy.weights.parameters, setup.graph.parameters));
  ELIGO_RETURN_IF_ERROR(setup.CheckWeights(weights));

  const int envs = std::min(options.episodes, kEnvs);
  ELIGO_ASSIGN_OR_RETURN(const std::unique_ptr<Actor<Real>> actor,
                         Actor<Real>::Create(setup, {.seed = options.seed, .count = envs},
                                             {.envs = kEnvs, .steps = 1}));
  ELIGO_RETURN_IF_ERROR(actor->Start());
  ELIGO_RETURN_IF_ERROR(actor->SetWeights(weights));

  const FlushSubnormals flush;
  // Only actor-critic has a temperature.
  const double temperature =
      options.sample && setup.spec.has_actor_critic()
          ? setup.Scheduled(setup.spec.actor_critic().temperature(), policy.steps)
          : 1;
  std::vector<EpisodeResult> results(options.episodes);
  std::vector<size_t> finished(envs);
  for (int left = options.episodes; left > 0;) {
    ELIGO_RETURN_IF_ERROR(actor->Play({.temperature = temperature, .greedy = !options.sample}));
    for (int env = 0; env < envs; ++env) {
      const size_t episode = finished[env] * kEnvs + env;
      if (episode >= results.size()) continue;
      results[episode].total_reward += actor->rewards()[env];
      ++results[episode].length;
      if (actor->endings()[env] != Ending::kNone) {
        ++finished[env];
        --left;
      }
    }
  }
  return results;
}

}  // namespace

absl::StatusOr<std::vector<EpisodeResult>> Evaluate(const Policy& policy,
                                                    const EvaluationOptions& options,
                                                    EnvironmentFactory make_environment) {
  if (options.episodes < 1) return absl::InvalidArgumentError("play at least one episode");
  // Whatever trained the policy, the fastest backend here plays it.
  v1::JobSpec spec = policy.spec;
  spec.mutable_execution()->set_backend(v1::BACKEND_AUTO);
  ELIGO_ASSIGN_OR_RETURN(const JobSetup setup,
                         JobSetup::Create(spec, "cpu", std::move(make_environment)));
  using google::protobuf::util::MessageDifferencer;
  if (!MessageDifferencer::Equals(setup.task.observation_space(),
                                  policy.task.observation_space()) ||
      !MessageDifferencer::Equals(setup.task.action_space(), policy.task.action_space())) {
    return absl::InvalidArgumentError(absl::StrCat("the spaces of ", Quoted(NameOf(spec.env())),
                                                   " have changed since the policy was trained"));
  }
  return WithReal(setup.graph.parameters.type(),
                  [&]<typename Real>(Real) { return Play<Real>(setup, policy, options); });
}

}  // namespace eligo
