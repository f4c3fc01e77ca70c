#include "tests/support/toy_program.h"

#include <bit>
#include <cmath>

#include "core/manifest_proto.h"
#include "core/status_macros.h"

namespace eligo {
namespace {

constexpr int kMix = 0;
constexpr int kLedger = 1;

struct State {
  uint64_t rollouts = 0;
  uint64_t hash = 0;
};

class ToyShard final : public Shard {
 public:
  ToyShard(int index, int shards, State state) : index_(index), shards_(shards), state_(state) {}

  absl::StatusOr<Rollout> Run(const Snapshot& snapshot) override {
    const auto& [parameters, normalizer] = snapshot.weights;
    Absorb(snapshot.steps);
    Absorb(normalizer.observations.mean()[0]);
    for (const double value : parameters.Values<double>(kMix)) Absorb(value);

    Rollout rollout{.gradient = parameters.ZerosLike()};
    for (double& value : rollout.gradient.MutableValues<double>(kMix)) value = Draw();
    const std::span ledger = rollout.gradient.MutableValues<double>(kLedger);
    ledger[(state_.rollouts++ * shards_ + index_) % ledger.size()] = 1;
    const double seen[] = {Draw()};
    rollout.statistics = {Moments::Of(seen, 1), Moments::Of(seen, 1)};
    if (Draw() > 0) {
      v1::Episode& episode = *rollout.report.add_episodes();
      episode.set_env(index_);
      episode.set_total_reward(Draw());
      rollout.report.set_episode_count(1);
    }
    return rollout;
  }

  absl::StatusOr<Buffer> Save() const override {
    return Buffer::CopyOf({reinterpret_cast<const char*>(&state_), sizeof(state_)});
  }

  int abandoned_episodes() const override { return 0; }

 private:
  void Absorb(double value) {
    state_.hash = (std::rotl(state_.hash, 29) + std::bit_cast<uint64_t>(value) + 1) *
                  uint64_t{0x9e3779b97f4a7c15};
  }

  // Within ±1/2, with all of its bits in use.
  double Draw() {
    Absorb(index_);
    return std::ldexp(std::bit_cast<int64_t>(state_.hash), -64);
  }

  const int index_;
  const int shards_;
  State state_;
};

class ToyProgram final : public Program {
 public:
  ToyProgram(const v1::JobSpec& spec, Manifest manifest)
      : manifest_(std::move(manifest)), shards_(spec.rollout().shards()), seed_(spec.seed()) {
    blueprint_.mutable_task()->add_observation_shape(1);
    *blueprint_.mutable_parameters() = *blueprint_.mutable_gradient() = ToProto(manifest_);
    blueprint_.set_backend("toy");
    blueprint_.set_shard_memory_bytes(1000);
    blueprint_.set_shard_state_bytes(sizeof(State));
  }

  const v1::Blueprint& blueprint() const override { return blueprint_; }

  Weights InitialWeights() const override {
    return {TensorList::Zeros(manifest_), {Moments(1), Moments(1)}};
  }

  absl::StatusOr<std::unique_ptr<Shard>> StartShard(int index, const Buffer& state) const override {
    return std::make_unique<ToyShard>(index, shards_,
                                      state.empty() ? State{.hash = seed_} : state.As<State>()[0]);
  }

 private:
  const Manifest manifest_;
  const int shards_;
  const uint64_t seed_;
  v1::Blueprint blueprint_;
};

}  // namespace

Planner ToyPlanner(int64_t ledger_size) {
  return [ledger_size](const v1::JobSpec& spec) -> absl::StatusOr<std::shared_ptr<const Program>> {
    ELIGO_ASSIGN_OR_RETURN(
        Manifest manifest,
        Manifest::Create(DataType::kFloat64, {{"mix", {4}}, {"ledger", {ledger_size}}}));
    return std::make_shared<const ToyProgram>(spec, std::move(manifest));
  };
}

std::span<const double> Ledger(const TensorList& parameters) {
  return parameters.Values<double>(kLedger);
}

uint64_t Rollouts(const Buffer& shard_state) {
  return shard_state.empty() ? 0 : shard_state.As<State>()[0].rollouts;
}

}  // namespace eligo
