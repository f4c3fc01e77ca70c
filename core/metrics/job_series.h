#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <string>

#include "absl/time/time.h"

namespace eligo {

// What is measured of each job: while it runs, and long enough afterwards for its last values to
// be scraped. Its size does not depend on how many jobs there have been. Not thread-safe.
template <typename Values>
class JobSeries {
 public:
  static constexpr absl::Duration kLinger = absl::Minutes(5);
  static constexpr size_t kMaxStopped = 100;

  // Keeps the job until Stop. It goes on from its values if it still has any.
  Values& Start(const std::string& job_id) {
    std::erase_if(stopped_, [&](const Stopped& each) { return each.job_id == job_id; });
    std::shared_ptr<Values>& values = jobs_[job_id];
    if (values == nullptr) values = std::make_shared<Values>();
    return *values;
  }

  // Does nothing unless the job has started. `now` never goes back.
  void Stop(const std::string& job_id, absl::Time now) {
    if (!jobs_.contains(job_id) || std::ranges::count(stopped_, job_id, &Stopped::job_id) > 0) {
      return;
    }
    stopped_.push_back({job_id, now});
    Expire(now);
  }

  void StopAll(absl::Time now) {
    for (const auto& [job_id, values] : Jobs(jobs_)) Stop(job_id, now);
  }

  // Null if the job has no series.
  std::shared_ptr<Values> Find(const std::string& job_id) const {
    const auto found = jobs_.find(job_id);
    return found == jobs_.end() ? nullptr : found->second;
  }

  using Jobs = std::map<std::string, std::shared_ptr<Values>>;
  const Jobs& At(absl::Time now) {
    Expire(now);
    return jobs_;
  }

 private:
  struct Stopped {
    std::string job_id;
    absl::Time time;
  };

  void Expire(absl::Time now) {
    while (stopped_.size() > kMaxStopped ||
           (!stopped_.empty() && now - stopped_.front().time >= kLinger)) {
      jobs_.erase(stopped_.front().job_id);
      stopped_.pop_front();
    }
  }

  Jobs jobs_;
  std::deque<Stopped> stopped_;  // Oldest first.
};

}  // namespace eligo
