#include "worker/algorithms/sac/algorithm.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "core/base/status_macros.h"
#include "core/base/vectorize.h"
#include "worker/algorithms/sac/replay_buffer.h"
#include "worker/algorithms/sac/update_pool.h"
#include "worker/phase_clock.h"
#include "worker/rollout/collector.h"

namespace eligo::sac {
namespace {

constexpr std::string_view kReplayPlacesSection = "replay";

int HistoryOf(const v1::JobSpec& spec) { return std::max(spec.env().history(), 1); }

// These three are of one shard.
int64_t ShardSamples(const JobSetup& setup) {
  return int64_t{setup.config.envs} * setup.config.steps;
}
size_t BatchSize(const v1::JobSpec& spec) {
  return spec.sac().batch_size() / spec.rollout().shards();
}
int64_t ReplaySteps(const v1::JobSpec& spec) {
  return spec.sac().replay_steps() / spec.rollout().shards();
}

v1::UpdatePlan Updates(const JobSetup& setup) {
  const v1::SacSpec& spec = setup.spec.sac();
  const double updates =
      spec.updates_per_step() * ShardSamples(setup) * setup.spec.rollout().shards();
  v1::UpdatePlan plan;
  plan.set_epochs(static_cast<int>(std::clamp(std::round(updates), 1.0, 1e9)));
  plan.set_minibatches(1);
  plan.set_replayed_samples(BatchSize(setup.spec));
  plan.set_warm_up_steps(spec.warm_up_steps());
  plan.set_actor_every(spec.actor_every());
  *plan.mutable_upkeep() = setup.graph.soft->upkeep;
  return plan;
}

template <typename Real>
class SacShard final : public Shard {
 public:
  SacShard(std::shared_ptr<const JobSetup> setup, int index)
      : setup_(std::move(setup)),
        plan_(Updates(*setup_)),
        widths_(setup_->task),
        samples_(ShardSamples(*setup_)),
        collector_(*setup_, index, setup_->spec.sac().gamma()),
        replay_(setup_->task, HistoryOf(setup_->spec), setup_->config.envs,
                ReplaySteps(setup_->spec)),
        updates_(UpdatePool<Real>::Of(setup_, plan_.replayed_samples())),
        drawn_{.discrete = std::vector<int32_t>(samples_ * widths_.choices),
               .continuous = std::vector<double>(samples_ * widths_.amounts),
               .log_probabilities = std::vector<double>(samples_)},
        amounts_(widths_.amounts),
        replayed_(widths_, plan_.replayed_samples()),
        observations_(replayed_.observations.size()),
        judged_(plan_.replayed_samples()) {}

  absl::Status Start(const Buffer& saved) {
    ELIGO_RETURN_IF_ERROR(collector_.Open());
    // So that networks which cannot be made fail the job before its warm-up.
    ELIGO_RETURN_IF_ERROR(updates_->Lend([](Update<Real>&) { return absl::OkStatus(); }));
    return collector_.Start(
        saved, [&](Sections& sections, std::span<const uint8_t> abandoned) -> absl::Status {
          ELIGO_ASSIGN_OR_RETURN(const std::string_view places,
                                 sections.Take(kReplayPlacesSection));
          ELIGO_RETURN_IF_ERROR(replay_.RestorePlaces(ValuesIn<int64_t>(places)));
          for (int env = 0; env < std::ssize(abandoned); ++env) {
            if (abandoned[env]) replay_.Interrupt(env);
          }
          return absl::OkStatus();
        });
  }

  absl::StatusOr<RoundResult> Run(const Snapshot& snapshot) override {
    const FlushSubnormals flush;
    const bool learns = snapshot.steps >= plan_.warm_up_steps();
    const Manifest& learned = setup_->graph.gradient;
    RoundResult result = {.gradient = TensorList::Uninitialized(learned)};
    for (int entry = 0; entry < learned.entries(); ++entry) {
      if (learns && learned[entry].critic_only) continue;  // Each update writes those.
      std::ranges::fill(result.gradient.MutableValues<Real>(entry), 0);
    }
    if (snapshot.update.collects()) ELIGO_RETURN_IF_ERROR(Collect(snapshot, result));
    if (!collected_) return absl::AbortedError("the shard has no such update");
    if (learns) ELIGO_RETURN_IF_ERROR(Learn(snapshot, result));
    PhaseClock::Enter(Phase::kAggregation);
    return result;
  }

  absl::StatusOr<Buffer> Save(Spool* spool) const override {
    const std::vector<int64_t> places = replay_.Places();
    return collector_.Save(
        {SectionWriter::Copying(kReplayPlacesSection, std::as_bytes(std::span(places)))}, spool);
  }
  ReplayNews SaveReplay(int64_t stored, Spool& spool) const override {
    return replay_.FramesAfter(stored, spool);
  }
  absl::Status RestoreReplay(const Buffer& whole) override {
    return replay_.RestoreFrames(whole.bytes());
  }
  int abandoned_episodes() const override { return collector_.abandoned_episodes(); }

 private:
  absl::Status Collect(const Snapshot& snapshot, RoundResult& result) {
    ELIGO_RETURN_IF_ERROR(collector_.Collect(snapshot, {}, result));
    for (int env = 0; collector_.began_stage() && env < setup_->config.envs; ++env) {
      replay_.Interrupt(env);
    }
    collected_ = true;
    const Player<Real>& player = collector_.player();
    drawn_.ClearSums();
    player.distribution().Recall(drawn_);
    const v1::ContinuousActions& box = ContinuousOf(setup_->task);
    for (size_t sample = 0; sample < samples_; ++sample) {
      for (int i = 0; i < box.low_size(); ++i) {
        const bool constant = box.low(i) == box.high(i);
        amounts_[i] = constant ? 0 : std::tanh(drawn_.continuous[sample * widths_.amounts + i]);
      }
      const auto [next_observation, next_mask] = player.Successor(sample);
      ELIGO_RETURN_IF_ERROR(replay_.Add(
          sample % setup_->config.envs,
          {.observation =
               player.raw_observations().subspan(sample * widths_.observation, widths_.observation),
           .mask = player.masks().subspan(sample * widths_.mask, widths_.mask),
           .step = {.reward = static_cast<float>(player.rewards()[sample]),
                    .amounts = amounts_,
                    .choices = std::span(drawn_.discrete)
                                   .subspan(sample * widths_.choices, widths_.choices)},
           .ending = player.endings()[sample],
           .next_observation = next_observation,
           .next_mask = next_mask}));
    }
    return absl::OkStatus();
  }

  absl::Status Learn(const Snapshot& snapshot, RoundResult& result) {
    const int64_t number = UpdateNumber(snapshot.steps, samples_ * setup_->spec.rollout().shards(),
                                        plan_.epochs(), snapshot.update.epoch);
    const EnvRange& range = collector_.player().environment().range();
    const auto stream = [&](Purpose purpose) {
      return RandomStream(range.seed, purpose, range.first, number);
    };
    RandomStream random = stream(Purpose::kReplay);
    ELIGO_RETURN_IF_ERROR(replay_.Draw(random, replayed_));
    for (uint32_t& choice : judged_)
      choice = widths_.choices > 1 ? random.Bits32() % widths_.choices : 0;
    collector_.player().Normalize(replayed_.observations, observations_);

    const typename Update<Real>::Batch batch = {
        replayed_, observations_, judged_,
        snapshot.weights.normalizer.ValueUnit(setup_->spec.normalize().version())};
    const bool with_actor = ActorLearns(number, plan_.actor_every());
    ELIGO_RETURN_IF_ERROR(updates_->Lend([&](Update<Real>& update) {
      ELIGO_RETURN_IF_ERROR(update.SetParameters(snapshot.weights.parameters, with_actor));
      ELIGO_RETURN_IF_ERROR(update.ForCritics(batch, stream(Purpose::kNextAction), result));
      if (!with_actor) return absl::OkStatus();
      return update.ForActor(batch, stream(Purpose::kActorAction), result);
    }));
    return with_actor ? collector_.Imitate(snapshot, plan_.replayed_samples(), result)
                      : absl::OkStatus();
  }

  const std::shared_ptr<const JobSetup> setup_;
  const v1::UpdatePlan plan_;
  const Widths widths_;
  const size_t samples_;  // In a rollout.
  Collector<Real> collector_;
  ReplayBuffer replay_;
  const std::shared_ptr<UpdatePool<Real>> updates_;
  bool collected_ = false;

  DrawnActions drawn_;
  std::vector<float> amounts_;  // Of one step.
  Replayed replayed_;
  std::vector<Real> observations_;
  std::vector<uint32_t> judged_;
};

double ShardMemory(const JobSetup& setup) {
  const Graph& graph = setup.graph;
  const size_t size = BatchSize(setup.spec);
  return WithReal(graph.parameters.type(), [&]<typename Real>(Real) {
    const double observation = graph.observation_size();
    return Collector<Real>::EstimateMemory(setup) +
           setup.backend.EstimateMemory(graph, Player<Real>::NetworkConfigOf(setup, setup.config)) +
           4 * (observation + 3.0 * graph.policy_size()) * ShardSamples(setup) +
           2 * (4 + sizeof(Real)) * observation * size + Update<Real>::EstimateMemory(setup, size) +
           graph.gradient.bytes();
  });
}

void DescribeReplay(const JobSetup& setup, v1::Blueprint& blueprint) {
  const int history = HistoryOf(setup.spec);
  blueprint.set_replay_step_bytes(FrameFormat(setup.task, history).bytes());
  blueprint.set_replay_steps(
      ReplayBuffer::Capacity(ReplaySteps(setup.spec), setup.config.envs, history));
}

absl::StatusOr<std::unique_ptr<Shard>> Start(std::shared_ptr<const JobSetup> setup, int index,
                                             const Buffer& state) {
  return WithReal(setup->graph.parameters.type(),
                  [&]<typename Real>(Real) -> absl::StatusOr<std::unique_ptr<Shard>> {
                    auto shard = std::make_unique<SacShard<Real>>(std::move(setup), index);
                    ELIGO_RETURN_IF_ERROR(shard->Start(state));
                    return shard;
                  });
}

}  // namespace

const Algorithm kAlgorithm = {.shard_memory = ShardMemory,
                              .shard_state = EstimateSavedShard,
                              .updates = Updates,
                              .describe_replay = DescribeReplay,
                              .start_shard = Start};

}  // namespace eligo::sac
