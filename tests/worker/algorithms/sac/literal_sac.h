// Soft actor-critic as docs/sac.md defines it, for one shard, in float64 on LibTorch's autograd.
// None of it is the product's code.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "eligo/v1/job.pb.h"
#include "tests/worker/algorithms/literal_parts.h"
#include "worker/prepared_job.h"

namespace eligo {

// The job's `model.layers` must be `shared: [flatten]` or `[flatten, linear, tanh]`, `actor:
// [linear, tanh]`, and `critic: []` or `[linear]`. Each action's bounds must be ±b, or equal.
class LiteralSac {
 public:
  struct Update {
    NamedValues gradient;
    int terminated = 0;  // Among the transitions that were drawn.
    int truncated = 0;
    double outside = 0;  // How much of the targets fell outside the atoms.
  };

  LiteralSac(v1::JobSpec spec, v1::Task task) : spec_(std::move(spec)), task_(std::move(task)) {}

  // Returns the largest size that this rollout says a value may have.
  double Collect(const std::vector<Transition>& rollout);
  Update Learn(const Snapshot& snapshot, uint64_t number) const;

 private:
  struct Frame {
    std::optional<Transition> step;
    int64_t before = 0;  // The frame with its observation.
  };
  struct Episode {
    std::optional<int64_t> frame;
    double discounted = 0;
    int length = 0;
  };

  v1::JobSpec spec_;
  v1::Task task_;
  std::vector<Frame> frames_;
  std::map<uint32_t, Episode> episodes_;  // By environment.
};

}  // namespace eligo
