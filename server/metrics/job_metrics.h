#pragma once

#include <memory>
#include <mutex>

#include "core/metrics/job_series.h"
#include "core/metrics/page.h"
#include "server/events/observer.h"

namespace eligo {

// How jobs learn and what they send (docs/metrics.md), from the coordinator's events and effects.
// It holds no clock. Write may be called at any time, from any thread.
class JobMetrics final : public Observer {
 public:
  void Before(const Event& event, absl::Time now) override;
  void After(std::span<const Effect> effects, absl::Time now) override;

  void Write(MetricsPage& page, absl::Time now);

 private:
  struct Job;

  void See(const effect::Send& send);
  void See(const effect::Learned& learned, absl::Time now);
  void See(const effect::Record& record, absl::Time now);

  std::mutex mutex_;
  JobSeries<Job> jobs_;
  uint64_t sent_bytes_ = 0;
  uint64_t received_bytes_ = 0;

  // From Before to After: the job whose gradients the event brought, if any, and when.
  std::shared_ptr<Job> aggregating_;
  absl::Time aggregating_since_;
};

}  // namespace eligo
