#include "worker/learn/device_shard.h"

#include <algorithm>
#include <functional>
#include <limits>
#include <vector>

#include "core/schedule.h"
#include "core/status_macros.h"
#include "worker/backends/torch_loader.h"
#include "worker/envs/widths.h"
#include "worker/learn/shard_state.h"
#include "worker/phase_clock.h"

namespace eligo {
namespace {

DeviceJob Describe(const JobSetup& setup, const EnvRange& range, CheckedEnvironment& environment) {
  const v1::ActorCriticSpec& rule = setup.spec.actor_critic();
  const v1::Task& task = setup.task;
  DeviceJob job{
      .range = range,
      .gamma = rule.gamma(),
      .intensity_decay = rule.discount_actor() ? rule.gamma() : 1,
      .critic_weight = rule.critic_weight(),
      .trace_decay = {rule.gamma() * rule.lambda_actor(), rule.gamma() * rule.lambda_critic()},
      .choices = {task.discrete().sizes().begin(), task.discrete().sizes().end()},
      .masked = task.discrete().masked(),
      .builtin = environment.unchecked().builtin(),
      .step = std::bind_front(&CheckedEnvironment::Step, &environment)};
  // An action is finite even where its bounds are not.
  constexpr float kLargest = std::numeric_limits<float>::max();
  for (const float low : task.continuous().low()) job.low.push_back(std::max(low, -kLargest));
  for (const float high : task.continuous().high()) job.high.push_back(std::min(high, kLargest));
  return job;
}

class DeviceShard final : public Shard {
 public:
  DeviceShard(std::shared_ptr<const JobSetup> setup, int index)
      : setup_(std::move(setup)), identity_(ShardIdentity::Of(*setup_, index)) {}

  absl::Status Start(const Buffer& saved) {
    ELIGO_ASSIGN_OR_RETURN(environment_, CheckedEnvironment::Create(*setup_, identity_.range()));
    ELIGO_ASSIGN_OR_RETURN(const TorchModule* module, LoadTorchModule());
    ELIGO_ASSIGN_OR_RETURN(
        device_, module->make_rollout(setup_->graph, setup_->config,
                                      Describe(*setup_, identity_.range(), *environment_)));
    const Widths widths(setup_->task);
    std::vector<float> observations(identity_.envs * widths.observation);
    std::vector<uint8_t> masks(identity_.envs * widths.mask);
    std::vector<EpisodeProgress> episodes(identity_.envs);
    const Observations current{observations, masks};
    const auto load = [&](std::span<const std::byte> traces) {
      return device_->Load(current, episodes, traces);
    };
    if (saved.empty()) {
      ELIGO_RETURN_IF_ERROR(environment_->Start(current));
      return load({});
    }
    ELIGO_ASSIGN_OR_RETURN(abandoned_episodes_,
                           RestoreShard(identity_, saved, *environment_, current, episodes, load));
    return absl::OkStatus();
  }

  absl::Status Begin(const Snapshot& snapshot) override {
    PhaseClock::Enter(Phase::kDevice);
    ELIGO_RETURN_IF_ERROR(setup_->CheckWeights(snapshot.weights));
    const v1::JobSpec& spec = setup_->spec;
    const auto scheduled = [&](const v1::Schedule& schedule) {
      return ScheduleValue(schedule, snapshot.steps, spec.stop().steps());
    };
    begun_at_ = environment_->clock();
    if (environment_->unchecked().builtin()) environment_->CountSteps(setup_->config.steps);
    return device_->Begin(snapshot.weights.parameters, snapshot.weights.normalizer,
                          {.clock = *begun_at_,
                           .temperature = scheduled(spec.actor_critic().temperature()),
                           .entropy_weight = scheduled(spec.actor_critic().entropy_weight()),
                           .measure_traces = snapshot.measure_traces});
  }

  absl::StatusOr<Rollout> Run(const Snapshot& snapshot) override {
    PhaseClock::Enter(Phase::kDevice);
    if (!begun_at_) ELIGO_RETURN_IF_ERROR(Begin(snapshot));
    const uint64_t clock = *std::exchange(begun_at_, std::nullopt);
    ELIGO_ASSIGN_OR_RETURN(DeviceResult result, device_->Finish());
    if (const auto& fault = result.fault) {
      return environment_->Fault(
          fault->env, clock + fault->step + 1,
          fault->what + "; lower the learning rate, or normalize the rewards");
    }
    Rollout rollout{.gradient = std::move(result.gradient),
                    .statistics = std::move(result.statistics)};
    v1::RolloutReport& report = rollout.report;
    report.set_episode_count(result.episode_count);
    for (const DeviceResult::Episode& episode : result.episodes) {
      v1::Episode& ended = *report.add_episodes();
      ended.set_step(episode.step);
      ended.set_env(identity_.first_env + episode.env);
      ended.set_total_reward(episode.total_reward);
      ended.set_length(episode.length);
    }
    report.set_td_error_sum(result.td_error_sum);
    report.set_entropy_sum(result.entropy_sum);
    if (snapshot.measure_traces) report.set_trace_square_sum(result.trace_square_sum);
    PhaseClock::Enter(Phase::kAggregation);
    return rollout;
  }

  absl::StatusOr<Buffer> Save() const override {
    std::vector<EpisodeProgress> episodes(identity_.envs);
    ELIGO_RETURN_IF_ERROR(device_->Store(episodes));
    const std::string environment = environment_->unchecked().Save();
    return EncodeShardState(
        identity_,
        {.clock = environment_->clock(), .episodes = episodes, .environment = environment},
        [&](std::span<std::byte> traces) { return device_->StoreTraces(traces); });
  }

  int abandoned_episodes() const override { return abandoned_episodes_; }

 private:
  const std::shared_ptr<const JobSetup> setup_;
  const ShardIdentity identity_;
  std::unique_ptr<CheckedEnvironment> environment_;
  std::unique_ptr<DeviceRollout> device_;
  std::optional<uint64_t> begun_at_;  // The clock, while a rollout is under way.
  int abandoned_episodes_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Shard>> StartDeviceShard(std::shared_ptr<const JobSetup> setup,
                                                        int index, const Buffer& state) {
  auto shard = std::make_unique<DeviceShard>(std::move(setup), index);
  ELIGO_RETURN_IF_ERROR(shard->Start(state));
  return shard;
}

double EstimateDeviceMemory(const JobSetup& setup) {
  const Graph& graph = setup.graph;
  const double real = SizeOf(graph.parameters.type());
  // Observations raw, final, in float64 and twice normalised; the policy, seeds and masks; the
  // rest.
  const double per_sample = (16 + 2 * real) * graph.observation_size() +
                            (5 + 2 * real) * graph.policy_size() + 7 * real + 58;
  return setup.config.envs * (setup.config.steps + 1.0) * per_sample +
         setup.backend.EstimateMemory(graph, setup.config);
}

}  // namespace eligo
