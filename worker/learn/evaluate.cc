#include "worker/learn/evaluate.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/job/wording.h"
#include "core/schedule.h"
#include "core/status_macros.h"
#include "core/vectorize.h"
#include "google/protobuf/util/message_differencer.h"
#include "worker/learn/actor.h"

namespace eligo {
namespace {

// Episode i is played by environment i mod kLanes. The model always sees a batch of this size, so
// that no episode depends on how many there are.
constexpr int kLanes = 16;

// The same tensors in the manifest's order.
template <typename Real>
absl::StatusOr<TensorList> Arrange(const TensorList& given, const Manifest& manifest) {
  const Manifest& have = given.manifest();
  if (have.type() != manifest.type() || have.slots() != manifest.slots()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the policy has ", have.slots(), " tensors of ", NameOf(have.type()),
                     ", but its model needs ", manifest.slots(), " of ", NameOf(manifest.type())));
  }
  for (const TensorInfo& needed : manifest.tensors()) {
    const std::optional<int> slot = have.Find(needed.name);
    if (!slot || have[*slot].shape != needed.shape || have[*slot].unset) {
      return absl::InvalidArgumentError(absl::StrCat("the policy lacks the tensor ",
                                                     Quoted(needed.name), " of shape ",
                                                     ShapeToString(needed.shape)));
    }
  }
  TensorList arranged = TensorList::Uninitialized(manifest);
  for (int slot = 0; slot < manifest.slots(); ++slot) {
    std::ranges::copy(given.Values<Real>(*have.Find(manifest[slot].name)),
                      arranged.MutableValues<Real>(slot).begin());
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

  const int lanes = std::min(options.episodes, kLanes);
  ELIGO_ASSIGN_OR_RETURN(const std::unique_ptr<Actor<Real>> actor,
                         Actor<Real>::Create(setup, {.seed = options.seed, .count = lanes},
                                             {.envs = kLanes, .steps = 1, .carry_traces = false}));
  ELIGO_RETURN_IF_ERROR(actor->Start());
  ELIGO_RETURN_IF_ERROR(actor->SetWeights(weights));

  const FlushSubnormals flush;
  const double temperature = options.sample ? ScheduleValue(setup.spec.actor_critic().temperature(),
                                                            policy.steps, setup.spec.stop().steps())
                                            : 1;
  std::vector<EpisodeResult> results(options.episodes);
  std::vector<size_t> finished(lanes);
  for (int left = options.episodes; left > 0;) {
    ELIGO_RETURN_IF_ERROR(actor->Play(temperature, /*greedy=*/!options.sample));
    for (int lane = 0; lane < lanes; ++lane) {
      const size_t episode = finished[lane] * kLanes + lane;
      if (episode >= results.size()) continue;
      results[episode].total_reward += actor->rewards()[lane];
      ++results[episode].length;
      if (actor->endings()[lane] != Ending::kNone) {
        ++finished[lane];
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
