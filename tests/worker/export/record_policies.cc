// record_policies COUNT: writes that many policies of random graphs and weights, as N.policy, and
// beside each what `eval` saw and did with it, as N.play. Both are safetensors files.
#include <iostream>
#include <limits>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/random.h"
#include "core/base/status_macros.h"
#include "core/formats/safetensors.h"
#include "tests/worker/algorithms/scripted_environment.h"
#include "tests/worker/model/random_graph.h"
#include "worker/algorithms/prepare.h"
#include "worker/rollout/evaluate.h"

namespace eligo {
namespace {

constexpr int kEpisodes = 16;
constexpr int kSteps = 3;

// Mostly reals, which show any difference, and some of them without bounds.
v1::Task TaskFor(int seed, const Shape& observation) {
  if (seed % 5 == 3) return DiscreteTask(observation, {3, 1, 5}, /*masked=*/true);
  if (seed % 10 == 4) return DiscreteTask(observation, {4});
  v1::Task task = ContinuousTask(observation);
  for (int i = 0; i < 3; ++i) {
    task.mutable_continuous()->add_low(-std::numeric_limits<float>::infinity());
    task.mutable_continuous()->add_high(std::numeric_limits<float>::infinity());
  }
  return task;
}

// No bias stays 0, and some standard deviations are small enough for observations to be clipped.
void Shake(int seed, Weights& weights) {
  RandomStream random(seed, Purpose::kDynamics, 0, 0);
  const Manifest manifest = weights.parameters.manifest();
  WithReal(manifest.type(), [&]<typename Real>(Real) {
    for (int entry = 0; entry < manifest.entries(); ++entry) {
      for (Real& value : weights.parameters.MutableValues<Real>(entry))
        value += random.Normal() / 5;
    }
  });
  std::vector<double> mean(weights.normalizer.observations.width());
  std::vector<double> variance(mean.size());
  for (double& value : mean) value = random.Normal();
  for (double& value : variance) value = random.Uniform() < 0.1 ? 1e-3 : random.Uniform(0.5, 2);
  weights.normalizer.observations = Moments::FromParts(100, mean, variance);
}

template <typename T>
void Append(std::string& bytes, std::span<T> values) {
  bytes.append(reinterpret_cast<const char*>(values.data()), values.size_bytes());
}

absl::Status Record(int seed) {
  const RandomGraph graph = MakeRandomGraph(seed);
  Policy policy{.spec = TestJob(
                    {seed % 2 == 0 ? "execution.precision=float32" : "execution.precision=float64",
                     seed % 7 == 0 ? "normalize.observations=false" : "seed=1"}),
                .task = TaskFor(seed / 2, graph.observation)};
  *policy.spec.mutable_model() = graph.model;

  // The first observation is not shown to `tamper`, so it is an episode of its own. The last gets
  // no action.
  std::string observations;
  std::string masks;
  std::string actions;
  const Script script = {
      .task = policy.task,
      .ending = [](int,
                   int step) { return step % kSteps == 0 ? Ending::kTerminated : Ending::kNone; },
      .watch =
          [&](const Actions& taken) {
            if (observations.empty()) return;
            Append(actions, taken.discrete);
            Append(actions, taken.continuous);
          },
      .tamper =
          [&](int step, const Transitions& out) {
            if (step == kSteps) return;
            Append(observations, out.next.values);
            Append(masks, out.next.masks);
          }};
  ELIGO_ASSIGN_OR_RETURN(const auto prepared, PrepareJob(policy.spec, "cpu", Scripted(script)));
  policy.onnx_outline = prepared->blueprint().onnx_outline();
  policy.onnx_sampling_outline = prepared->blueprint().onnx_sampling_outline();
  policy.weights = prepared->InitialWeights({}).value();
  Shake(seed, policy.weights);
  ELIGO_ASSIGN_OR_RETURN(const Evaluator evaluator,
                         Evaluator::Create(policy.spec, policy.task, Scripted(script)));
  ELIGO_RETURN_IF_ERROR(evaluator.Play(policy.weights, 0, {.episodes = 2 * kEpisodes}).status());

  constexpr int64_t kRows = int64_t{kEpisodes} * kSteps;
  Shape shape = graph.observation;
  shape.insert(shape.begin(), kRows);
  Safetensors play;
  play.tensors["observation"] = {"F32", shape, observations};
  play.tensors["action"] = {policy.task.has_discrete() ? "I32" : "F32",
                            {kRows, std::ssize(actions) / 4 / kRows},
                            actions};
  if (!masks.empty()) play.tensors["mask"] = {"BOOL", {kRows, std::ssize(masks) / kRows}, masks};
  ELIGO_RETURN_IF_ERROR(WriteSafetensors(absl::StrCat(seed, ".play"), play));
  return WritePolicy(absl::StrCat(seed, ".policy"), policy);
}

}  // namespace
}  // namespace eligo

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape): a fault may abort it.
  for (int seed = 0; count == 2 && seed < std::stoi(words[1]); ++seed) {
    if (const absl::Status status = eligo::Record(seed); !status.ok()) {
      std::cerr << "policy " << seed << ": " << status << "\n";
      return 1;
    }
  }
  return count == 2 ? 0 : 2;
}
