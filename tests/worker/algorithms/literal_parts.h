// What the literal forms of the algorithms share, in float64 on LibTorch's autograd. None of it is
// the product's code.
#pragma once

#include <ATen/ops/tensor.h>

#include <map>
#include <string>
#include <vector>

#include "core/tensor/moments.h"
#include "core/tensor/tensor_list.h"
#include "tests/worker/algorithms/literal_model.h"
#include "worker/envs/environment.h"

namespace eligo {

// One step of one environment, as it was seen from outside the shard.
struct Transition {
  uint32_t env = 0;  // Over all shards.
  int step = 0;
  std::vector<float> observation;
  std::vector<uint8_t> mask;
  std::vector<int32_t> discrete_action;
  std::vector<float> continuous_action;
  double reward = 0;
  Ending ending = Ending::kNone;
  std::vector<float> next_observation;  // Of the same episode.
  std::vector<uint8_t> next_mask;       // Likewise, if the shard asked for it.
};

using NamedValues = std::map<std::string, std::vector<double>>;

// The same environments, which add their transitions to the log.
EnvironmentFactory Recording(EnvironmentFactory make_environment, std::vector<Transition>& log);

struct PolicyTerms {
  at::Tensor log_probability = at::tensor(0.0, at::kDouble);
  at::Tensor entropy = at::tensor(0.0, at::kDouble);
  at::Tensor low_entropy = at::tensor(0.0, at::kDouble);  // The choices', each up to ½.
};

// Of the actor's output, the part after any logits.
at::Tensor Means(const at::Tensor& output, const v1::Task& task);

// `amounts` is the continuous part of the action, as Redraw gives it.
PolicyTerms TermsOfAction(const at::Tensor& output, const NamedTensors& parameters,
                          const v1::Task& task, const Transition& transition,
                          const std::vector<double>& amounts, double temperature = 1);

// The environment saw the action only after mapping, clipping and rounding, so it is drawn again
// here, and checked against what was seen.
std::vector<double> Redraw(const at::Tensor& output, const NamedTensors& parameters,
                           const v1::JobSpec& spec, const v1::Task& task,
                           const Transition& transition, double held_noise = 0);

// As the normaliser has them.
at::Tensor Observe(const std::vector<float>& raw, const Moments& moments, const v1::Task& task);

// Follows a shard's discounted returns from one rollout to the next.
class LiteralReturns {
 public:
  // What the rewards of this next rollout are divided by.
  double RewardUnit(const Moments& running, const std::vector<Transition>& rollout, double gamma);

 private:
  std::map<uint32_t, double> discounted_;  // By environment.
};

// Copies that autograd takes gradients for.
NamedTensors Leaves(const TensorList& list);

// One tensor of a list of either precision.
std::vector<double> ValuesOf(const TensorList& list, int entry);

// Adds noise of that standard deviation, so that no parameter is 0 or tiny.
void Perturb(TensorList& parameters, double deviation);

double Norm(const std::vector<double>& values);

// For each tensor, ‖a − b‖/‖b‖ must be under the tolerance, where ‖b‖ counts as at least
// `norm_floor` times the largest tensor's norm.
void ExpectClose(const NamedValues& actual, const NamedValues& expected, double tolerance,
                 double norm_floor);

}  // namespace eligo
