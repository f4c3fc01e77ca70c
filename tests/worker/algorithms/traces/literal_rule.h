// The learning rule as docs/algorithm.md first states it: in float64, with two backward passes for
// every step of every environment. It shares no code with the shard or the backends.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "eligo/v1/job.pb.h"
#include "eligo/v1/task.pb.h"
#include "worker/envs/environment.h"
#include "worker/program.h"

namespace eligo {

// One step of one environment, as it was seen from outside the shard.
struct Transition {
  uint32_t env = 0;  // Over all shards.
  int step = 0;
  std::vector<float> observation;
  std::vector<uint8_t> mask;
  std::vector<int32_t> discrete_action;
  std::vector<float> continuous_action;
  double reward = 0;
  Ending ending = Ending::kNone;
  std::vector<float> next_observation;  // Of the same episode.
};

using NamedValues = std::map<std::string, std::vector<double>>;

class LiteralRule {
 public:
  struct Update {
    NamedValues gradient;  // Zeros where autograd gave none.
    double td_error_sum = 0;
    double entropy_sum = 0;
  };

  // Of one environment.
  struct Traces {
    NamedValues actor;
    NamedValues critic;
    double intensity = 1;
  };

  LiteralRule(v1::JobSpec spec, v1::Task task) : spec_(std::move(spec)), task_(std::move(task)) {}

  // Replays one rollout, whose transitions are in the order of their steps.
  Update Replay(const Snapshot& snapshot, const std::vector<Transition>& transitions);

  // As the last step left them. A tensor that is missing is zero.
  const std::map<uint32_t, Traces>& traces() const { return traces_; }

 private:
  v1::JobSpec spec_;
  v1::Task task_;
  std::map<uint32_t, Traces> traces_;
};

// One tensor of a list of either precision.
std::vector<double> ValuesOf(const TensorList& list, int entry);

}  // namespace eligo
