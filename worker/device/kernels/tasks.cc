#include "worker/device/kernels/tasks.h"

#include "worker/device/kernels/for_each.h"
#include "worker/envs/tasks/all.h"

namespace eligo::device {
namespace {

template <typename Rules>
struct StepOne {
  using State = Rules::State;
  ELIGO_ANYWHERE void operator()(int64_t env) const {
    const Rules& rules = *static_cast<const Rules*>(task.rules);
    State& stored = static_cast<State*>(task.states)[env];
    auto state = stored;
    BuiltinMemory::Episode& episode = task.episodes[env];
    auto* const rows = reinterpret_cast<float*>(exchange.rows);

    ActionOf<Rules> action;
    if constexpr (kIsDiscrete<Rules>) {
      action = exchange.chosen[env];
    } else {
      action = exchange.amounts[env];
    }
    const Outcome outcome = rules.Step(state, action);
    const bool out_of_time = ++episode.steps == task.max_steps;
    exchange.rewards[env] = outcome.reward;
    exchange.endings[env] = EndingOf(outcome.terminated, out_of_time);
    if (exchange.endings[env] != Ending::kNone) {
      exchange.last_rows[env] = range.count + env;
      rules.Observe(state, rows + (range.count + env) * width);
      episode = {episode.number + 1, 0};
      RandomStream random(range.seed, Purpose::kReset, range.first + env, episode.number);
      state = rules.Reset(random);
    }
    rules.Observe(state, rows + env * width);
    if constexpr (kIsMasked<Rules>) {
      for (int option = 0; option < Rules::kActions; ++option) {
        exchange.masks[env * Rules::kActions + option] = rules.IsLegal(state, option);
      }
    }
    stored = state;
  }

  BuiltinTask task;
  Exchange exchange;
  EnvRange range;
  int64_t width;
};

template <typename... Rules>
void StepNamed(TaskList<Rules...> /*tasks*/, Operations& device, std::string_view name,
               const BuiltinTask& task, const Rollout& rollout) {
  ((name == Rules::kName
        ? ForEach(device, rollout.envs(),
                  StepOne<Rules>{task, rollout.exchange, rollout.range, rollout.width})
        : void()),
   ...);
}

}  // namespace

void StepBuiltin(Operations& device, std::string_view name, const BuiltinTask& task,
                 const Rollout& rollout) {
  StepNamed(BuiltinTasks(), device, name, task, rollout);
}

}  // namespace eligo::device
