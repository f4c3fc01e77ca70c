#include "tests/worker/algorithms/scripted_environment.h"

#include <memory>
#include <utility>

#include "core/base/random.h"
#include "core/job/job_file.h"

namespace eligo {
namespace {

class ScriptedEnvironment final : public Environment {
 public:
  ScriptedEnvironment(Script script, const EnvRange& range)
      : script_(std::move(script)), range_(range) {}

  const v1::Task& task() const override { return script_.task; }

  absl::Status Start(const Observations& out) override {
    Observe(out);
    return absl::OkStatus();
  }

  absl::Status Step(const Actions& actions, const Transitions& out) override {
    if (script_.watch) script_.watch(actions);
    for (int env = 0; env < range_.count; ++env) {
      RandomStream random(range_.seed, Purpose::kDynamics, range_.first + env, step_);
      const double action = task().has_discrete() ? Row(actions.discrete, env).front()
                                                  : Row(actions.continuous, env).front();
      out.rewards[env] = random.Uniform(-1, 1) + action / 2;
      out.endings[env] = script_.ending(range_.first + env, step_);
      if (out.endings[env] == Ending::kNone) continue;
      for (float& value : Row(out.last_observations, env)) value = random.Uniform(-1, 2);
      if (!out.last_masks.empty()) DrawMask(random, Row(out.last_masks, env));
    }
    ++step_;
    Observe(out.next);
    if (script_.tamper) script_.tamper(step_ - 1, out);
    return absl::OkStatus();
  }

  std::string Save() const override { return std::to_string(step_); }

  absl::Status Restore(std::string_view state, const Observations& out,
                       std::span<uint8_t> abandoned) override {
    step_ = std::stoi(std::string(state));
    for (const int env : script_.abandoned) abandoned[env] = 1;
    return Start(out);
  }

 private:
  template <typename T>
  std::span<T> Row(std::span<T> batch, int env) const {
    const size_t width = batch.size() / range_.count;
    return batch.subspan(env * width, width);
  }

  void Observe(const Observations& out) const {
    for (int env = 0; env < range_.count; ++env) {
      RandomStream random(range_.seed, Purpose::kReset, range_.first + env, step_);
      for (float& value : Row(out.values, env)) value = random.Uniform(-1, 2);
      if (!out.masks.empty()) DrawMask(random, Row(out.masks, env));
    }
  }

  void DrawMask(RandomStream& random, std::span<uint8_t> mask) const {
    for (const int size : task().discrete().sizes()) {
      for (uint8_t& legal : mask.first(size)) legal = random.Uniform() < 0.6 ? 1 : 0;
      mask[random.Bits32() % size] = 1;
      mask = mask.subspan(size);
    }
  }

  Script script_;
  EnvRange range_;
  int step_ = 0;
};

}  // namespace

EnvironmentFactory Scripted(Script script) {
  return [script = std::move(script)](const v1::EnvSpec& spec, const EnvRange& range) {
    Script limited = script;
    if (spec.has_max_episode_steps()) limited.task.set_max_episode_steps(spec.max_episode_steps());
    return std::make_unique<ScriptedEnvironment>(std::move(limited), range);
  };
}

v1::JobSpec TestJob(const std::vector<std::string>& overrides) {
  constexpr std::string_view kJob = R"(
    seed: 7
    env: {builtin: Scripted}
    model: {mlp: {hidden: [19, 6]}}
    actor_critic: {}
    rollout: {shards: 2, envs_per_shard: 5, steps: 4}
    stop: {steps: 1000}
  )";
  return ParseJob(kJob, "job.yaml", overrides).value();
}

}  // namespace eligo
