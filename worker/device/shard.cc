#include "worker/device/shard.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/job/actions.h"
#include "core/job/task.h"
#include "worker/backends/torch_loader.h"
#include "worker/envs/widths.h"
#include "worker/phase_clock.h"
#include "worker/rollout/collector.h"
#include "worker/rollout/saved_shard.h"

namespace eligo::device {
namespace {

// Without its memory.
Rollout ShapeOf(const JobSetup& setup, const Recipe& recipe, const EnvRange& range) {
  const Widths widths(setup.task);
  return {.range = range,
          .steps = setup.config.steps,
          .width = setup.graph.observation_size(),
          .state_size = setup.graph.state_size,
          .wide = setup.graph.parameters.type() == DataType::kFloat64,
          .space = {.choices = static_cast<int64_t>(widths.choices),
                    .options = static_cast<int64_t>(widths.options),
                    .dimensions = static_cast<int64_t>(widths.amounts)},
          .gamma = recipe.gamma,
          .intensity_decay = recipe.intensity_decay,
          .normalizer_version = setup.spec.normalize().version(),
          .scales_rewards = setup.spec.normalize().rewards(),
          .epochs = recipe.plan.epochs(),
          .minibatches = recipe.plan.minibatches(),
          .sequence_steps = recipe.plan.whole_sequences() ? setup.config.steps : 1};
}

void CopyBytes(const Buffer& from, std::span<std::byte> to) {
  std::ranges::copy(from.As<std::byte>(), to.begin());
}

}  // namespace

absl::StatusOr<std::unique_ptr<Shard>> DeviceShard::Start(std::shared_ptr<const JobSetup> setup,
                                                          Recipe recipe, int index,
                                                          const Buffer& state,
                                                          QueueFactory make_queue) {
  std::unique_ptr<DeviceShard> shard(
      new DeviceShard(std::move(setup), std::move(recipe), std::move(make_queue)));
  ELIGO_RETURN_IF_ERROR(shard->Open(index));
  ELIGO_RETURN_IF_ERROR(shard->Load(state));
  return shard;
}

double DeviceShard::EstimateMemory(const JobSetup& setup, const Recipe& recipe) {
  const Graph& graph = setup.graph;
  const Rollout shape = ShapeOf(setup, recipe, RangeOf(setup, 0));
  const double real = SizeOf(graph.parameters.type());
  // Observations, current and last, and their sums; states; the distribution; the rest.
  const double per_sample = 8.25 * shape.width + real * shape.state_size +
                            (17 + 2 * real) * graph.policy_size() + 2 * real + 53 +
                            recipe.bytes_per_sample;
  const double per_row = real * (shape.width + 2.0 * (shape.state_size + graph.policy_size() + 1));
  const NetworkConfig batch = {
      .envs = static_cast<int>(std::min<int64_t>(shape.batch_sequences(), INT32_MAX)),
      .steps = static_cast<int>(shape.sequence_steps)};
  const NetworkConfig step = {.envs = setup.config.envs};
  const double learner = (3.0 * graph.gradient.bytes() + 136.0 * shape.epochs * shape.minibatches) /
                         setup.spec.rollout().shards();
  // LibTorch gives each stream a cuBLAS workspace, of this size at most.
  const double workspace = setup.config.device.starts_with("cuda") ? 32 << 20 : 0;
  // Before a graph is recorded, its work runs once beside the pool that the others keep.
  const double beside_pool = setup.backend.EstimateMemory(graph, batch);
  return shape.envs() * (shape.steps + 2.0) * per_sample + shape.batch_rows() * (per_row + 9) +
         std::max(setup.backend.EstimateMemory(graph, batch, recipe.traces),
                  setup.backend.EstimateMemory(graph, step)) +
         graph.parameters.bytes() + graph.gradient.bytes() + learner + workspace + beside_pool;
}

DeviceShard::DeviceShard(std::shared_ptr<const JobSetup> setup, Recipe recipe,
                         QueueFactory make_queue)
    : setup_(std::move(setup)), recipe_(std::move(recipe)), make_queue_(std::move(make_queue)) {
  recipe_.figures.insert(recipe_.figures.begin(), {{kTdErrorFigure, Recipe::Figure::kOnce},
                                                   {kEntropyFigure, Recipe::Figure::kOnce}});
}

absl::Status DeviceShard::Open(int index) {
  ELIGO_ASSIGN_OR_RETURN(environment_, setup_->MakeEnvironments(RangeOf(*setup_, index)));
  ELIGO_ASSIGN_OR_RETURN(const Devices* devices, LoadFromTorch<Devices>());
  ELIGO_ASSIGN_OR_RETURN(device_, devices->open(setup_->config.device, make_queue_));
  absl::StatusOr<std::unique_ptr<Updates>> updates;
  ELIGO_RETURN_IF_ERROR(device_->Guard([&] {
    Allocate(*devices);
    updates = recipe_.make_updates(*device_, *network_, rollout_);
  }));
  ELIGO_ASSIGN_OR_RETURN(updates_, std::move(updates));
  return absl::OkStatus();
}

void DeviceShard::Allocate(const Devices& devices) {
  Device& device = *device_;
  const Graph& graph = setup_->graph;
  Rollout& rollout = rollout_ = ShapeOf(*setup_, recipe_, environment_->range());
  const std::vector<ActionUnits> units = ActionUnitsOf(setup_->task, setup_->spec.normalize());
  rollout.space.units = device.CopyOf<ActionUnits>(units);
  rollout.space.sizes = device.CopyOf<int32_t>(setup_->task.discrete().sizes());

  const bool measures_observations = setup_->spec.normalize().observations();
  controls_ = {device, 1};
  scaling_ = {device, 3 * rollout.width};
  parameters_ = {device, static_cast<int64_t>(graph.parameters.bytes())};
  gradient_ = {device, static_cast<int64_t>(graph.gradient.bytes())};
  figures_ = {device, std::ssize(recipe_.figures)};
  summary_ = {device, 1};
  measures_ = {device, rollout.space.dimensions + (measures_observations ? 2 * rollout.width : 0)};
  rollout.controls = controls_.there;
  rollout.scaling = scaling_.there;
  rollout.parameters = parameters_.there;
  rollout.gradient = gradient_.there;
  rollout.figures = figures_.there;
  rollout.summary = summary_.there;
  rollout.at_bounds = measures_.there;
  if (measures_observations) {
    rollout.observation_moments = measures_.there + rollout.space.dimensions;
  }

  const int64_t observations = rollout.samples() + rollout.envs();
  rollout.observations = device.Allocate<float>(observations * rollout.width);
  if (setup_->task.discrete().masked()) {
    rollout.masks = device.Allocate<uint8_t>(observations * rollout.space.options);
  }
  rollout.episodes = device.Allocate<EpisodeProgress>(rollout.envs());
  rollout.states = device.Allocate<std::byte>(state_bytes());
  rollout.faults = device.Allocate<Fault>(rollout.envs());
  stage_.emplace(devices, device, *environment_, rollout);
  network_ =
      &device.MakeNetwork(graph, rollout.batch_sequences(), rollout.sequence_steps, recipe_.traces);
}

absl::Status DeviceShard::Load(const Buffer& saved) {
  const Widths widths(setup_->task);
  std::vector<float> observations(rollout_.envs() * widths.observation);
  std::vector<uint8_t> masks(rollout_.envs() * widths.mask);
  std::vector<EpisodeProgress> episodes(rollout_.envs());
  std::vector<std::byte> states(state_bytes());
  const auto restore = [&](std::string_view carried) {
    return device_->Guard([&] {
      updates_->Restore(std::as_bytes(std::span(carried)));
      queue().Wait();
    });
  };
  const auto read = [&](Sections& sections, std::span<const uint8_t> abandoned) {
    if (recipe_.read_section == nullptr) return absl::OkStatus();
    return recipe_.read_section(*setup_, sections, abandoned, restore);
  };
  if (saved.empty()) {
    ELIGO_RETURN_IF_ERROR(environment_->Start({observations, masks}));
  } else {
    ELIGO_ASSIGN_OR_RETURN(
        abandoned_episodes_,
        RestoreShard(*setup_, saved, *environment_, {observations, masks}, episodes, states, read));
  }
  return device_->Guard([&] {
    device_->Upload(std::span(observations),
                    rollout_.observations + rollout_.steps * observations.size());
    device_->Upload(std::span(masks), rollout_.masks + rollout_.steps * masks.size());
    device_->Upload(std::span(episodes), rollout_.episodes);
    device_->Upload(std::span(states), rollout_.states);
    queue().Wait();
    stage_->Load();
  });
}

absl::StatusOr<Buffer> DeviceShard::Save(Spool* spool) const {
  std::vector<EpisodeProgress> episodes(rollout_.envs());
  std::vector<std::byte> states(state_bytes());
  ELIGO_RETURN_IF_ERROR(device_->Guard([&] {
    device_->Download(rollout_.episodes, std::span(episodes));
    device_->Download(rollout_.states, std::span(states));
    queue().Wait();
    stage_->Store();
  }));
  std::vector<SectionWriter> sections;
  if (recipe_.write_section != nullptr) {
    sections.push_back(recipe_.write_section(*setup_, [&](std::span<std::byte> carried) {
      return device_->Guard([&] {
        updates_->Save(carried);
        queue().Wait();
      });
    }));
  }
  return SaveShard(*setup_, *environment_, episodes, states, std::move(sections), spool);
}

absl::Status DeviceShard::Begin(const Snapshot& snapshot) {
  const UpdateIndex update = snapshot.update;
  if (!(collected_ || update.collects()) || update.minibatch < 0 ||
      update.minibatch >= rollout_.minibatches) {
    return absl::AbortedError("the shard has no such minibatch");
  }
  ELIGO_RETURN_IF_ERROR(Send(snapshot));
  if (update.collects()) {
    const auto wait = [&] { return device_->Guard([&] { queue().Wait(); }); };
    Crew alone(1);
    ELIGO_RETURN_IF_ERROR(Play({{this}}, wait, alone));
  }
  ELIGO_RETURN_IF_ERROR(Differentiate(update));
  ELIGO_RETURN_IF_ERROR(FetchSummary());
  begun_ = true;
  return device_->Guard([&] {
    gradient_.Download();
    figures_.Download();
  });
}

absl::StatusOr<RoundResult> DeviceShard::Run(const Snapshot& snapshot) {
  if (!begun_) ELIGO_RETURN_IF_ERROR(Begin(snapshot));
  begun_ = false;
  PhaseClock::Enter(Phase::kDevice);
  ELIGO_RETURN_IF_ERROR(device_->Guard([&] { queue().Wait(); }));
  ELIGO_RETURN_IF_ERROR(CheckFinite(snapshot.update.epoch));
  PhaseClock::Enter(Phase::kAggregation);
  RoundResult result = {.gradient = TensorList::Uninitialized(setup_->graph.gradient)};
  std::ranges::copy(gradient_.here, result.gradient.MutableValues<std::byte>().begin());
  if (snapshot.update.collects()) Report(result.statistics, result.report);
  for (const auto& [name, average] : Name(figures_.here, snapshot.update)) {
    ReportFigure(name, average, result.report);
  }
  return result;
}

absl::Status DeviceShard::Send(const Snapshot& snapshot) {
  PhaseClock::Enter(Phase::kDevice);
  ELIGO_RETURN_IF_ERROR(setup_->CheckWeights(snapshot.weights));
  Controls& controls = controls_.here[0];
  controls.update = snapshot.update;
  controls.settings = recipe_.settings(snapshot.steps);
  if (snapshot.update.collects()) {
    const auto& [observations, returns] = snapshot.weights.normalizer;
    controls.clock = environment_->clock();
    const bool scales = observations.width() > 0;
    controls.running_observations = observations.count();
    if (returns.width() > 0) controls.running_returns = returns[0];
    for (int64_t i = 0; i < rollout_.width; ++i) {
      const Spread seen = scales ? observations[i] : Spread{.variance = Spread::kRawVariance};
      scaling_.here[i] = seen.mean;
      scaling_.here[rollout_.width + i] = 1 / ObservationUnit(seen, rollout_.normalizer_version);
      scaling_.here[2 * rollout_.width + i] = seen.variance;
    }
  }
  CopyBytes(snapshot.weights.parameters.buffer(), parameters_.here);
  return device_->Guard([&] {
    controls_.Upload();
    parameters_.Upload();
    if (snapshot.update.collects()) scaling_.Upload();
  });
}

absl::Status DeviceShard::Play(std::span<DeviceShard* const> shards,
                               absl::FunctionRef<absl::Status()> wait, Crew& crew) {
  const auto each = [&](absl::FunctionRef<void(DeviceShard&, Steps&)> work) {
    for (DeviceShard* shard : shards) {
      ELIGO_RETURN_IF_ERROR(
          shard->device_->Guard([&] { work(*shard, shard->updates_->collector()); }));
    }
    return absl::OkStatus();
  };
  ELIGO_RETURN_IF_ERROR(each([](DeviceShard& shard, Steps& collector) {
    shard.stage_->BeginRollout();
    shard.Repeat(Work::kBegin, [&] {
      shard.network_->SetParameters(shard.rollout_.parameters);
      collector.Begin();
    });
  }));
  for (int64_t step = 0; step < shards.front()->rollout_.steps; ++step) {
    if (shards.front()->resident()) {
      ELIGO_RETURN_IF_ERROR(each([](DeviceShard& shard, Steps& collector) {
        shard.Repeat(Work::kStep, [&] {
          collector.Act();
          shard.stage_->StepResident();
          collector.Take();
        });
      }));
      continue;
    }
    ELIGO_RETURN_IF_ERROR(each([](DeviceShard& shard, Steps& collector) {
      shard.Repeat(Work::kAct, [&] { collector.Act(); });
      shard.stage_->FetchActions();
    }));
    ELIGO_RETURN_IF_ERROR(wait());  // Also for the last answers, whose memory is now written again.
    PhaseClock::Enter(Phase::kEnvironment);
    ELIGO_RETURN_IF_ERROR(
        crew.Run(shards.size(), [&](size_t i) { return shards[i]->stage_->Step(); }));
    PhaseClock::Enter(Phase::kDevice);
    ELIGO_RETURN_IF_ERROR(each([](DeviceShard& shard, Steps& collector) {
      shard.stage_->SendAnswer();
      shard.Repeat(Work::kTake, [&] { collector.Take(); });
    }));
  }
  return each([](DeviceShard& shard, Steps& collector) {
    shard.Repeat(Work::kEnd, [&] { collector.End(); });
    collector.cuts = shard.stage_->cuts();
    shard.collected_ = true;
  });
}

absl::Status DeviceShard::Differentiate(UpdateIndex update) {
  const auto repeat = [&](Work kind, absl::FunctionRef<void()> work) {
    const auto with_parameters = [&] {
      network_->SetParameters(rollout_.parameters);
      work();
    };
    Repeat(kind, with_parameters, stage_->cuts());
  };
  return device_->Guard([&] {
    if (update.minibatch == 0) {
      repeat(update.epoch == 0 ? Work::kFirstEpoch : Work::kLaterEpoch,
             [&] { updates_->BeginEpoch(update.epoch == 0); });
    }
    repeat(Work::kUpdate, [&] { updates_->Differentiate(); });
    if (controls_.here[0].settings.measures) Repeat(Work::kMeasure, [&] { updates_->Measure(); });
  });
}

absl::Status DeviceShard::FetchSummary() {
  return device_->Guard([&] {
    summary_.Download();
    measures_.Download();
  });
}

absl::Status DeviceShard::CheckFinite(int epoch) {
  if (!summary_.here[0].has_fault) return absl::OkStatus();
  std::vector<Fault> faults(rollout_.envs());
  ELIGO_RETURN_IF_ERROR(device_->Guard([&] {
    device_->Download(rollout_.faults, std::span(faults));
    queue().Wait();
  }));
  const auto first = std::ranges::min_element(faults, {}, [](const Fault& fault) {
    return std::tuple(fault.kind == Fault::kNoFault, fault.epoch, fault.kind, fault.step);
  });
  if (first->epoch > epoch) return absl::OkStatus();
  const size_t env = first - faults.begin();
  const uint64_t clock = controls_.here[0].clock + first->step;
  if (first->kind == Fault::kPolicy) {
    return environment_->Fault(
        env, clock, absl::StrCat(kActorOutput, "[", first->index, "] is ", first->value));
  }
  return TdErrorFault(rollout_.range.first + env, clock + 1, first->value, first->reward,
                      first->critic);
}

void DeviceShard::Report(Normalizer& statistics, v1::RolloutReport& report) {
  const Summary& summary = summary_.here[0];
  const auto moments = [&](std::span<const double> parts) {
    const size_t width = parts.size() / 2;
    if (width == 0) return Moments();
    return Moments::FromParts(summary.played_steps, parts.first(width), parts.last(width));
  };
  statistics = {
      moments(measures_.here.subspan(rollout_.space.dimensions)),
      moments(std::span(summary.return_moments, setup_->spec.normalize().rewards() ? 2 : 0))};
  report.set_episode_count(summary.episode_count);
  report.set_running_steps(summary.running_steps);
  for (int64_t i = std::min<int64_t>(summary.episode_count, kReportedEpisodes); i-- > 0;) {
    v1::Episode& ended = *report.add_episodes();
    ended.set_step(summary.episodes[i].step);
    ended.set_env(rollout_.range.first + summary.episodes[i].env);
    ended.set_total_reward(summary.episodes[i].total_reward);
    ended.set_length(summary.episodes[i].length);
  }
  environment_->logbook().Report(report);
  if (!stage_->resident()) return;
  for (const double count : measures_.here.first(rollout_.space.dimensions)) {
    report.add_clipped_actions(count);
  }
}

Figures DeviceShard::Name(std::span<const Total> figures, UpdateIndex update) const {
  Figures named;
  for (size_t slot = 0; const auto& [name, when] : recipe_.figures) {
    const Total& total = figures[slot++];
    if (when == Recipe::Figure::kOnce && !update.collects()) continue;
    if (when == Recipe::Figure::kWhenMeasured && !controls_.here[0].settings.measures) continue;
    named.emplace(name, Average{total.sum, total.count});
  }
  return named;
}

int DeviceShard::SlotOf(std::string_view figure) const {
  const auto found = std::ranges::find(recipe_.figures, figure, &Recipe::Figure::name);
  return found == recipe_.figures.end() ? -1 : found - recipe_.figures.begin();
}

void DeviceShard::Repeat(Work kind, absl::FunctionRef<void()> work, int64_t cuts) {
  queue().Repeat(cuts * static_cast<int>(Work::kCount) + static_cast<int>(kind), work);
}

size_t DeviceShard::state_bytes() const {
  return rollout_.envs() * rollout_.state_size * SizeOf(setup_->graph.parameters.type());
}

}  // namespace eligo::device
