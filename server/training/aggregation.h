#pragma once

#include <vector>

#include "server/events/event_context.h"
#include "server/queue/claim.h"

namespace eligo {

// Decides which of a job's workers add their gradients with NCCL (docs/gpu.md).
class Aggregation {
 public:
  // The group of the next generation, leader first. Empty if all keep to gRPC.
  std::vector<WorkerId> ChooseGroup(const v1::ExecutionSpec& execution, int64_t weight_bytes,
                                    const Placement& placement, const EventContext& context) {
    std::vector<WorkerId> able;
    for (const auto& [worker, share] : placement) {
      if (context.workers.at(worker).nccl()) able.push_back(worker);
    }
    if (std::exchange(members_, able) != able) failures_ = 0;
    demanded_ = execution.aggregation() == v1::AGGREGATION_NCCL;
    const int64_t spared_bytes = (std::ssize(able) - 1) * weight_bytes;
    const bool pays = execution.aggregation() == v1::AGGREGATION_AUTO && able.size() > 1 &&
                      spared_bytes >= context.settings.nccl_min_bytes &&
                      execution.max_staleness() == 0 && !execution.reproducible();
    return (demanded_ || pays) && failures_ < kTries ? able : std::vector<WorkerId>();
  }

  // That group has failed. Returns whether it is given up, until the job has other workers. One
  // that never formed gets no second try where gRPC will do.
  bool GiveUp(bool formed) {
    failures_ = formed || demanded_ ? failures_ + 1 : kTries;
    return failures_ >= kTries;
  }

 private:
  static constexpr int kTries = 2;

  std::vector<WorkerId> members_;
  int failures_ = 0;
  bool demanded_ = false;
};

}  // namespace eligo
