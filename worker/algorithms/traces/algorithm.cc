#include "worker/algorithms/traces/algorithm.h"

#include <utility>

#include "worker/algorithms/traces/device_shard.h"
#include "worker/algorithms/traces/settings.h"
#include "worker/algorithms/traces/shard.h"
#include "worker/rollout/saved_shard.h"

namespace eligo::traces {
namespace {

bool OnDevice(const JobSetup& setup) { return setup.config.device != "cpu"; }

double ShardMemory(const JobSetup& setup) {
  return (OnDevice(setup) ? EstimateDeviceShard(setup) : EstimateShard(setup)) +
         setup.backend.EstimateMemory(setup.graph, setup.config, LayoutOf(setup));
}

double ShardStateBytes(const JobSetup& setup) {
  const double real = SizeOf(setup.graph.parameters.type());
  return EstimateSavedShard(setup) + real * setup.config.envs * LayoutOf(setup).size;
}

absl::StatusOr<std::unique_ptr<Shard>> Start(std::shared_ptr<const JobSetup> setup, int index,
                                             const Buffer& state) {
  const auto start = OnDevice(*setup) ? StartDeviceShard : StartShard;
  return start(std::move(setup), index, state);
}

}  // namespace

const Algorithm kAlgorithm = {
    .shard_memory = ShardMemory, .shard_state = ShardStateBytes, .start_shard = Start};

}  // namespace eligo::traces
