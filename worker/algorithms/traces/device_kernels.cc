#include "worker/algorithms/traces/device_kernels.h"

#include "worker/device/for_each.h"

namespace eligo::traces {
namespace {

// Follows one environment's episodes forward for the TD errors, and back for the coefficients.
template <typename Real>
ELIGO_ANYWHERE void AssessEnvironment(const RuleBuffers<Real>& buffers, int64_t env,
                                      const Real* values, const Real* successor_values) {
  const torch_backend::Play& play = buffers.play;
  const Rule& rule = buffers.rule;
  EpisodeProgress episode = buffers.episodes[env];
  for (int64_t step = 0; step < play.steps; ++step) {
    const int64_t i = env * play.steps + step;
    const double reward = play.rewards[step * play.range.count + env];
    const Ending ending = play.endings[step * play.range.count + env];
    buffers.td_errors[i] = TdError(reward, play.controls->reward_scaling, rule.gamma,
                                   successor_values[i], ending, values[i]);
    const double intensity = episode.Add(reward, rule.gamma, rule.intensity_decay);
    buffers.objectives[i] =
        ActorObjective<Real>(intensity, play.controls->entropy_weight, buffers.td_errors[i]);
    buffers.progress[i] = episode;
    if (ending != Ending::kNone) episode = {};
  }
  buffers.episodes[env] = episode;

  for (int head = 0; head < kHeads; ++head) {
    Coefficients<Real> coefficients;
    for (int64_t step = play.steps; step-- > 0;) {
      const int64_t i = env * play.steps + step;
      coefficients = coefficients.Before(
          buffers.td_errors[i], play.endings[step * play.range.count + env], rule.decay[head]);
      buffers.heads[head].gradient_coefficient[i] = coefficients.gradient;
      buffers.heads[head].carry_coefficient[i] = coefficients.carry;
    }
  }
}

}  // namespace

template <typename Real>
void RuleBuffers<Real>::Assess(const Real* values, const Real* successor_values) const {
  const RuleBuffers buffers = *this;
  torch_backend::ForEach(play.cuda_stream, play.range.count, [=] ELIGO_ANYWHERE(int64_t env) {
    AssessEnvironment(buffers, env, values, successor_values);
  });
}

template struct RuleBuffers<float>;
template struct RuleBuffers<double>;

}  // namespace eligo::traces
