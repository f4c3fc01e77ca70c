#pragma once

#include <ranges>
#include <vector>

#include "server/events/event_context.h"
#include "server/queue/claim.h"

namespace eligo {

// Decides who adds a job's gradients and applies its updates (docs/architecture.md).
class Aggregation {
 public:
  enum class Place {
    kCoordinator,
    kWorker,  // The job's only one.
    kGroup,   // All of its workers, with NCCL.
  };

  // For the next generation.
  Place Choose(const v1::ExecutionSpec& execution, int64_t weight_bytes, const Placement& placement,
               const EventContext& context) {
    const auto keys = std::views::keys(placement);
    const std::vector<WorkerId> workers(keys.begin(), keys.end());
    if (std::exchange(members_, workers) != workers) failures_ = 0;
    demanded_ = execution.aggregation() == v1::AGGREGATION_NCCL;

    bool same_build = true;
    bool able = failures_ < kTries;
    bool tls = false;
    for (const WorkerId id : workers) {
      const v1::Worker& worker = context.workers.at(id);
      same_build &= worker.platform().build() == context.settings.build;
      able &= worker.nccl();
      tls |= worker.tls();
    }
    // With another build's optimiser, the job's bits could depend on its placement.
    if (!same_build || execution.max_staleness() > 0) return Place::kCoordinator;
    const int64_t spared_bytes = (std::ssize(workers) - 1) * weight_bytes;
    // NCCL encrypts nothing.
    const bool pays = execution.aggregation() == v1::AGGREGATION_AUTO && workers.size() > 1 &&
                      spared_bytes >= context.settings.nccl_min_bytes && !tls;
    if (able && (demanded_ || pays)) return Place::kGroup;
    return workers.size() == 1 ? Place::kWorker : Place::kCoordinator;
  }

  // The group has failed. Returns whether it is given up, until the job has other workers. One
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
