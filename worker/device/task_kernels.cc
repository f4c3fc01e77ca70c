#include "worker/device/for_each.h"
#include "worker/device/play.h"
#include "worker/envs/tasks/all.h"

namespace eligo::torch_backend {
namespace {

template <typename Rules>
struct StepOne {
  using State = Rules::State;
  ELIGO_ANYWHERE void operator()(int64_t env) const {
    const Rules& rules = *static_cast<const Rules*>(task.rules);
    State& stored = static_cast<State*>(task.states)[env];
    auto state = stored;
    BuiltinMemory::Episode& episode = task.episodes[env];
    const int64_t sample = step * play.range.count + env;
    const int64_t next = sample + play.range.count;

    ActionOf<Rules> action;
    if constexpr (kIsDiscrete<Rules>) {
      action = play.chosen[sample];
    } else {
      action = play.amounts[env];
    }
    const Outcome outcome = rules.Step(state, action);
    const bool out_of_time = ++episode.steps == task.max_steps;
    play.rewards[sample] = outcome.reward;
    play.endings[sample] = EndingOf(outcome.terminated, out_of_time);
    if (play.endings[sample] != Ending::kNone) {
      rules.Observe(state, play.last_observations + sample * play.width);
      episode = {episode.number + 1, 0};
      RandomStream random(play.range.seed, Purpose::kReset, play.range.first + env, episode.number);
      state = rules.Reset(random);
    }
    rules.Observe(state, play.observations + next * play.width);
    if constexpr (kIsMasked<Rules>) {
      for (int option = 0; option < Rules::kActions; ++option) {
        play.masks[next * Rules::kActions + option] = rules.IsLegal(state, option);
      }
    }
    stored = state;
  }

  BuiltinOnDevice task;
  Play play;
  int64_t step;
};

template <typename... Rules>
void StepNamed(TaskList<Rules...> /*tasks*/, std::string_view name, const BuiltinOnDevice& task,
               const Play& play, int step) {
  ((name == Rules::kName
        ? ForEach(play.cuda_stream, play.range.count, StepOne<Rules>{task, play, step})
        : void()),
   ...);
}

}  // namespace

void StepBuiltin(std::string_view name, const BuiltinOnDevice& task, const Play& play, int step) {
  StepNamed(BuiltinTasks(), name, task, play, step);
}

}  // namespace eligo::torch_backend
