#pragma once

#include <cstddef>
#include <deque>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/base/thread_pool.h"

namespace eligo::device {

// Threads that step several shards' environments at once. The caller's is one of them.
class Crew {
 public:
  explicit Crew(int threads) : threads_(threads) {}

  // Does the work for each index below `count`, and returns the error of the lowest that failed.
  absl::Status Run(size_t count, absl::FunctionRef<absl::Status(size_t)> work);

 private:
  const size_t threads_;
  std::deque<ThreadLane> others_;
};

}  // namespace eligo::device
