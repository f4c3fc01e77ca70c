#include "tests/support/toy_job.h"

#include <bit>
#include <cmath>

#include "core/base/status_macros.h"
#include "core/tensor/manifest_proto.h"

namespace eligo {
namespace {

constexpr int kMix = 0;
constexpr int kLedger = 1;

struct State {
  uint64_t rollouts = 0;
  uint64_t hash = 0;
};

class ToyShard : public Shard {
 public:
  ToyShard(int index, int shards, State state) : index_(index), shards_(shards), state_(state) {}

  absl::StatusOr<RoundResult> Run(const Snapshot& snapshot) override {
    RoundResult rollout = Mix(snapshot);
    Collect(rollout);
    Book(rollout, 0, 1, 1);
    return rollout;
  }

  absl::StatusOr<Buffer> Save(Spool* /*spool*/) const override {
    return Buffer::CopyOf({reinterpret_cast<const char*>(&state_), sizeof(state_)});
  }

  ReplayNews SaveReplay(int64_t stored, Spool& /*spool*/) const override {
    const int64_t begin = sizeof(uint64_t) * (state_.rollouts - replay_.size());
    const std::string_view bytes(reinterpret_cast<const char*>(replay_.data()),
                                 sizeof(uint64_t) * replay_.size());
    return {begin, Buffer::CopyOf(bytes.substr(std::max<int64_t>(0, stored - begin)))};
  }

  absl::Status RestoreReplay(const Buffer& whole) override {
    replay_.assign(whole.As<uint64_t>().begin(), whole.As<uint64_t>().end());
    if (replay_.size() == std::min(state_.rollouts, replay_steps)) return absl::OkStatus();
    return absl::InternalError("its replay is not whole");
  }

  int abandoned_episodes() const override { return abandoned; }

  int abandoned = 0;
  uint64_t replay_steps = 0;

 protected:
  RoundResult Mix(const Snapshot& snapshot) {
    const auto& [parameters, normalizer] = snapshot.weights;
    Absorb(snapshot.steps);
    Absorb(normalizer.observations.mean()[0]);
    for (const double value : parameters.Values<double>(kMix)) Absorb(value);
    RoundResult rollout{.gradient = parameters.ZerosLike()};
    for (double& value : rollout.gradient.MutableValues<double>(kMix)) value = Draw();
    return rollout;
  }

  // Of the last rollout's `samples`.
  void Book(RoundResult& rollout, int64_t sample, int64_t samples, double gradient) const {
    const std::span ledger = rollout.gradient.MutableValues<double>(kLedger);
    ledger[(((state_.rollouts - 1) * shards_ + index_) * samples + sample) % ledger.size()] +=
        gradient;
  }

  void Collect(RoundResult& rollout) {
    ++state_.rollouts;
    for (const uint64_t remembered : replay_) Absorb(static_cast<double>(remembered));
    replay_.push_back(state_.hash);
    if (replay_.size() > replay_steps) replay_.erase(replay_.begin());
    const double seen[] = {Draw()};
    rollout.statistics = {Moments::Of(seen, 1), Moments::Of(seen, 1)};
    if (Draw() > 0) {
      v1::Episode& episode = *rollout.report.add_episodes();
      episode.set_env(index_);
      episode.set_length(1);
      episode.set_total_reward(Draw());
      rollout.report.set_episode_count(1);
    }
  }

  void Absorb(double value) {
    state_.hash = (std::rotl(state_.hash, 29) + std::bit_cast<uint64_t>(value) + 1) *
                  uint64_t{0x9e3779b97f4a7c15};
  }

  // Within ±1/2, with all of its bits in use.
  double Draw() {
    Absorb(index_);
    return std::ldexp(std::bit_cast<int64_t>(state_.hash), -64);
  }

 private:
  const int index_;
  const int shards_;
  State state_;
  std::vector<uint64_t> replay_;  // A hash from each of the last rollouts.
};

class EpochsShard final : public ToyShard {
 public:
  EpochsShard(int index, int shards, State state, int64_t samples, int minibatches)
      : ToyShard(index, shards, state), samples_(samples), minibatches_(minibatches) {}

  absl::StatusOr<RoundResult> Run(const Snapshot& snapshot) override {
    const auto [epoch, minibatch] = snapshot.update;
    const std::pair counts(snapshot.steps, snapshot.weights.normalizer.observations.count());
    RoundResult result = Mix(snapshot);
    if (snapshot.update.collects() && rounds_ % minibatches_ == 0) {
      Collect(result);
      rounds_ = 0;
      counts_ = counts;
    }
    if (epoch * minibatches_ + minibatch != rounds_++ || counts != counts_) {
      return absl::InternalError("a round is out of order, or the counts moved within a rollout");
    }
    const Minibatch part(samples_, minibatches_, minibatch);
    for (int64_t i = part.first; i < part.first + part.size; ++i) {
      Book(result, (i + epoch) % samples_, samples_, part.size);
    }
    ReportFigure("toy/drift", {Draw() * part.size, 1.0 * part.size}, result.report);
    return result;
  }

  absl::StatusOr<Buffer> Save(Spool* spool) const override {
    if (rounds_ % minibatches_ != 0) return absl::InternalError("it was saved within an epoch");
    return ToyShard::Save(spool);
  }

 private:
  const int64_t samples_;
  const int minibatches_;
  int rounds_ = 0;  // Of this rollout.
  std::pair<int64_t, double> counts_ = {-1, -1};
};

class ToyPreparedJob final : public PreparedJob {
 public:
  ToyPreparedJob(const v1::JobSpec& spec, Manifest manifest)
      : manifest_(std::move(manifest)),
        shards_(spec.rollout().shards()),
        seed_(spec.seed()),
        forgets_(spec.env().options().contains("forgets")),
        samples_(int64_t{spec.rollout().envs_per_shard()} * spec.rollout().steps()) {
    blueprint_.mutable_task()->add_observation_shape(1);
    *blueprint_.mutable_parameters() = *blueprint_.mutable_gradient() = ToProto(manifest_);
    blueprint_.set_backend("toy");
    const auto& options = spec.env().options();
    blueprint_.set_shard_memory_bytes(options.contains("bytes") ? options.at("bytes").integer()
                                                                : 1000);
    blueprint_.set_shard_state_bytes(sizeof(State));
    if (options.contains("replays")) {
      blueprint_.set_replay_step_bytes(sizeof(uint64_t));
      blueprint_.set_replay_steps(options.at("replays").integer());
    }
    if (options.contains("epochs")) {
      v1::UpdatePlan& plan = *blueprint_.mutable_updates();
      plan.set_epochs(options.at("epochs").integer());
      plan.set_minibatches(options.at("minibatches").integer());
      plan.set_limited_figure("toy/drift");
      plan.set_limit(options.at("limit").real());
      if (options.contains("adapts")) {
        plan.set_adapting_figure("toy/drift");
        plan.set_adapting_min(-0.1);
        plan.set_adapting_max(0.1);
      }
    }
  }

  const v1::Blueprint& blueprint() const override { return blueprint_; }

  absl::StatusOr<Weights> InitialWeights(const JobFiles& /*files*/) const override {
    return Weights{TensorList::Zeros(manifest_), {Moments(1), Moments(1)}};
  }

  absl::StatusOr<std::unique_ptr<Shard>> StartShard(int index, const Buffer& state) const override {
    const State start = state.empty() ? State{.hash = seed_} : state.As<State>()[0];
    std::unique_ptr<ToyShard> shard =
        blueprint_.has_updates() ? std::make_unique<EpochsShard>(index, shards_, start, samples_,
                                                                 blueprint_.updates().minibatches())
                                 : std::make_unique<ToyShard>(index, shards_, start);
    shard->abandoned = forgets_ && !state.empty() ? 1 : 0;
    shard->replay_steps = blueprint_.replay_steps();
    return shard;
  }

  absl::StatusOr<v1::Evaluation> Evaluate(const Snapshot& snapshot, const EvaluationPlan& plan,
                                          const std::atomic<bool>& /*dropped*/) const override {
    v1::Evaluation evaluation;
    evaluation.set_episodes(plan.episodes);
    evaluation.set_mean_episode_length(1);
    evaluation.set_steps(plan.episodes);
    evaluation.set_mean_return(snapshot.weights.parameters.Values<double>(kMix)[0]);
    return evaluation;
  }

 private:
  const Manifest manifest_;
  const int shards_;
  const uint64_t seed_;
  const bool forgets_;
  const int64_t samples_;
  v1::Blueprint blueprint_;
};

}  // namespace

Preparer ToyPreparer(int64_t ledger_size) {
  return [ledger_size](
             const v1::JobSpec& spec, const JobFiles& /*files*/,
             const Printer& /*print*/) -> absl::StatusOr<std::shared_ptr<const PreparedJob>> {
    ELIGO_ASSIGN_OR_RETURN(
        Manifest manifest,
        Manifest::Create(DataType::kFloat64, {{"mix", {4}}, {"ledger", {ledger_size}}}));
    return std::make_shared<const ToyPreparedJob>(spec, std::move(manifest));
  };
}

std::span<const double> Ledger(const TensorList& parameters) {
  return parameters.Values<double>(kLedger);
}

uint64_t Rollouts(const Buffer& shard_state) {
  return shard_state.empty() ? 0 : shard_state.As<State>()[0].rollouts;
}

}  // namespace eligo
