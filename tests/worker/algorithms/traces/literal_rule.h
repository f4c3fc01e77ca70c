// The learning rule as docs/algorithm.md first states it: in float64, with two backward passes for
// every step of every environment. It shares no code with the shard or the backends.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "eligo/v1/job.pb.h"
#include "eligo/v1/task.pb.h"
#include "tests/worker/algorithms/literal_parts.h"
#include "worker/envs/environment.h"
#include "worker/prepared_job.h"

namespace eligo {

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
    LiteralState state;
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
  LiteralReturns returns_;
};

}  // namespace eligo
