#include "worker/algorithms/traces/device_shard.h"

#include <functional>
#include <vector>

#include "core/base/status_macros.h"
#include "worker/algorithms/traces/device_rollout.h"
#include "worker/algorithms/traces/saved_traces.h"
#include "worker/algorithms/traces/settings.h"
#include "worker/backends/torch_loader.h"
#include "worker/envs/widths.h"
#include "worker/phase_clock.h"
#include "worker/rollout/saved_shard.h"

namespace eligo::traces {
namespace {

DeviceEnvironments Describe(const JobSetup& setup, CheckedEnvironment& environment) {
  const v1::DiscreteActions& choices = setup.task.discrete();
  DeviceEnvironments described = {.range = environment.range(),
                                  .choices = {choices.sizes().begin(), choices.sizes().end()},
                                  .masked = choices.masked(),
                                  .builtin = environment.unchecked().builtin(),
                                  .step = std::bind_front(&CheckedEnvironment::Step, &environment)};
  const v1::ContinuousActions& box = ContinuousOf(setup.task);
  for (int i = 0; i < box.low_size(); ++i) {
    described.units.emplace_back(box.low(i), box.high(i), setup.spec.normalize().actions());
  }
  return described;
}

class DeviceShard final : public Shard {
 public:
  DeviceShard(std::shared_ptr<const JobSetup> setup, int index)
      : setup_(std::move(setup)), range_(RangeOf(*setup_, index)) {}

  absl::Status Start(const Buffer& saved) {
    ELIGO_ASSIGN_OR_RETURN(environment_, setup_->MakeEnvironments(range_));
    ELIGO_ASSIGN_OR_RETURN(const DeviceRollouts* rollouts, LoadFromTorch<DeviceRollouts>());
    device_ = rollouts->make(setup_->graph, setup_->config, LayoutOf(*setup_),
                             RuleOf(setup_->spec.actor_critic()), Describe(*setup_, *environment_));
    const Widths widths(setup_->task);
    std::vector<float> observations(range_.count * widths.observation);
    std::vector<uint8_t> masks(range_.count * widths.mask);
    std::vector<EpisodeProgress> episodes(range_.count);
    std::vector<std::byte> states = BlankStates();
    const Observations current{observations, masks};
    const auto load = [&](std::string_view traces) {
      return device_->Load(current, episodes, states, traces);
    };
    if (saved.empty()) {
      ELIGO_RETURN_IF_ERROR(environment_->Start(current));
      return load({});
    }
    const auto read = [&](Sections& sections, std::span<const uint8_t> abandoned) {
      return ReadTraces(*setup_, sections, abandoned, load);
    };
    ELIGO_ASSIGN_OR_RETURN(abandoned_episodes_, RestoreShard(*setup_, saved, *environment_, current,
                                                             episodes, states, read));
    return absl::OkStatus();
  }

  absl::Status Begin(const Snapshot& snapshot) override {
    PhaseClock::Enter(Phase::kDevice);
    ELIGO_RETURN_IF_ERROR(setup_->CheckWeights(snapshot.weights));
    const v1::ActorCriticSpec& spec = setup_->spec.actor_critic();
    begun_at_ = environment_->clock();
    if (environment_->unchecked().builtin()) environment_->CountSteps(setup_->config.steps);
    return device_->Begin(
        snapshot.weights.parameters, snapshot.weights.normalizer,
        {.clock = *begun_at_,
         .temperature = setup_->Scheduled(spec.temperature(), snapshot.steps),
         .entropy_weight = setup_->Scheduled(spec.entropy_weight(), snapshot.steps),
         .measure_traces = MeasuresTraces(*setup_, snapshot.steps)});
  }

  absl::StatusOr<RoundResult> Run(const Snapshot& snapshot) override {
    PhaseClock::Enter(Phase::kDevice);
    if (!begun_at_) ELIGO_RETURN_IF_ERROR(Begin(snapshot));
    const uint64_t clock = *std::exchange(begun_at_, std::nullopt);
    ELIGO_ASSIGN_OR_RETURN(DeviceResult result, device_->Finish());
    if (const auto& fault = result.fault) {
      return environment_->Fault(
          fault->env, clock + fault->step + 1,
          fault->what + "; lower the learning rate, or normalize the rewards");
    }
    RoundResult rollout{.gradient = std::move(result.gradient),
                        .statistics = std::move(result.statistics)};
    v1::RolloutReport& report = rollout.report;
    report.set_episode_count(result.episode_count);
    for (const DeviceResult::Episode& episode : result.episodes) {
      v1::Episode& ended = *report.add_episodes();
      ended.set_step(episode.step);
      ended.set_env(range_.first + episode.env);
      ended.set_total_reward(episode.total_reward);
      ended.set_length(episode.length);
    }
    environment_->logbook().Report(report);
    const double samples = 1.0 * range_.count * setup_->config.steps;
    ReportFigure(kTdErrorFigure, {result.td_error_sum, samples}, report);
    ReportFigure(kEntropyFigure, {result.entropy_sum, samples}, report);
    if (MeasuresTraces(*setup_, snapshot.steps)) {
      ReportFigure(kTraceFigure, {result.trace_square_sum, 1.0 * range_.count}, report);
    }
    PhaseClock::Enter(Phase::kAggregation);
    return rollout;
  }

  absl::StatusOr<Buffer> Save(Spool* spool) const override {
    std::vector<EpisodeProgress> episodes(range_.count);
    std::vector<std::byte> states = BlankStates();
    ELIGO_RETURN_IF_ERROR(device_->Store(episodes, states));
    const auto write = [&](std::span<std::byte> traces) { return device_->StoreTraces(traces); };
    return SaveShard(*setup_, *environment_, episodes, states, {WriteTraces(*setup_, write)},
                     spool);
  }

  int abandoned_episodes() const override { return abandoned_episodes_; }

 private:
  std::vector<std::byte> BlankStates() const {
    const Graph& graph = setup_->graph;
    return std::vector<std::byte>(range_.count * graph.state_size *
                                  SizeOf(graph.parameters.type()));
  }

  const std::shared_ptr<const JobSetup> setup_;
  const EnvRange range_;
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

double EstimateDeviceShard(const JobSetup& setup) {
  const Graph& graph = setup.graph;
  const double real = SizeOf(graph.parameters.type());
  // Observations raw, final, in float64 and twice normalised; the policy, its distribution, its
  // gradient and masks; the rest.
  const double per_sample = (16 + 2 * real) * graph.observation_size() +
                            (9 + 4 * real) * graph.policy_size() + 7 * real + 58;
  // LibTorch gives each stream a cuBLAS workspace, of this size at most.
  const double workspace = setup.config.device.starts_with("cuda") ? 32 << 20 : 0;
  return setup.config.envs * (setup.config.steps + 1.0) * per_sample + workspace;
}

}  // namespace eligo::traces
