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

  struct Choice {
    Place place = Place::kCoordinator;
    bool would_group = false;  // With twice as many workers of their kind.
  };

  // For the next generation.
  Choice Choose(const v1::ExecutionSpec& execution, int64_t weight_bytes,
                const Placement& placement, const EventContext& context) {
    const auto keys = std::views::keys(placement);
    const std::vector<WorkerId> workers(keys.begin(), keys.end());
    demanded_ = execution.aggregation() == v1::AGGREGATION_NCCL;
    if ((demanded_ || workers.size() > 1) && std::exchange(members_, workers) != workers) {
      failures_ = 0;
    }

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
    if (!same_build || execution.max_staleness() > 0) return {};
    // NCCL encrypts nothing.
    const auto pays = [&](int64_t count) {
      return able && execution.aggregation() == v1::AGGREGATION_AUTO && !tls && count > 1 &&
             (count - 1) * weight_bytes >= context.settings.nccl_min_bytes;
    };
    const int64_t count = std::ssize(workers);
    return {(able && demanded_) || pays(count) ? Place::kGroup
            : count == 1                       ? Place::kWorker
                                               : Place::kCoordinator,
            pays(2 * count)};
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
