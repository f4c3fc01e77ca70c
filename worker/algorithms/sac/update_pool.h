#pragma once

#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/base/thread_annotations.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/synchronization/mutex.h"
#include "worker/algorithms/sac/update.h"

namespace eligo::sac {

// The Updates of one job. Shards that take turns on a thread use the same one, whose networks then
// stay in the CPU's cache and take each set of parameters once. Thread-safe.
template <typename Real>
class UpdatePool {
 public:
  // The same one for as long as any shard of that setup holds it.
  static std::shared_ptr<UpdatePool> Of(std::shared_ptr<const JobSetup> setup, size_t size);

  // Lends one to the work. It makes another only if all are in use.
  absl::Status Lend(absl::FunctionRef<absl::Status(Update<Real>&)> work);

 private:
  UpdatePool(std::shared_ptr<const JobSetup> setup, size_t size)
      : setup_(std::move(setup)), size_(size) {}

  // Null if none is idle.
  std::unique_ptr<Update<Real>> Take();

  struct Idle {
    std::thread::id last_user;
    std::unique_ptr<Update<Real>> update;
  };

  const std::shared_ptr<const JobSetup> setup_;
  const size_t size_;
  absl::Mutex mutex_;
  std::vector<Idle> idle_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace eligo::sac
