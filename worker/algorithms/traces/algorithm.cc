#include "worker/algorithms/traces/algorithm.h"

#include "worker/algorithms/traces/kernels.h"
#include "worker/algorithms/traces/saved_traces.h"
#include "worker/algorithms/traces/settings.h"
#include "worker/algorithms/traces/shard.h"
#include "worker/device/recipe.h"
#include "worker/rollout/saved_shard.h"

namespace eligo::traces {
namespace {

double ShardMemory(const JobSetup& setup) {
  return EstimateShard(setup) +
         setup.backend.EstimateMemory(setup.graph, setup.config, LayoutOf(setup));
}

double ShardStateBytes(const JobSetup& setup) {
  const double real = SizeOf(setup.graph.parameters.type());
  return EstimateSavedShard(setup) + real * setup.config.envs * LayoutOf(setup).size;
}

device::Recipe RecipeOf(const JobSetup& setup) {
  const v1::ActorCriticSpec& spec = setup.spec.actor_critic();
  const Rule rule = RuleOf(spec);
  v1::UpdatePlan plan;
  plan.set_epochs(1);
  plan.set_minibatches(1);
  plan.set_whole_sequences(true);
  return {.gamma = rule.gamma,
          .intensity_decay = rule.intensity_decay,
          .plan = plan,
          .traces = LayoutOf(setup),
          .figures = {{kTraceFigure, device::Recipe::Figure::kWhenMeasured}},
          .bytes_per_sample = 2.0 * int{kHeads} * SizeOf(setup.graph.parameters.type()),
          .settings =
              [&](int64_t steps) {
                device::Settings settings = {
                    .temperature = setup.Scheduled(spec.temperature(), steps),
                    .measures = MeasuresTraces(setup, steps)};
                settings.scheduled[kEntropyWeight] = setup.Scheduled(spec.entropy_weight(), steps);
                return settings;
              },
          .make_updates = device::UpdatesFrom<Kernels>(rule),
          .write_section = WriteTraces,
          .read_section = ReadTraces};
}

}  // namespace

const Algorithm kAlgorithm = {.shard_memory = ShardMemory,
                              .shard_state = ShardStateBytes,
                              .start_shard = StartShard,
                              .recipe = RecipeOf};

}  // namespace eligo::traces
