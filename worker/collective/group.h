// The workers of one generation that exchange tensors among themselves (docs/gpu.md). Rank 0 leads.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "core/base/buffer.h"
#include "core/tensor/tensor_list.h"

namespace eligo {

// Every rank makes the same calls in the same order, with the same sizes. A call that fails does so
// with Cancelled, and only the destructor may follow it. Not thread-safe.
class Group {
 public:
  virtual ~Group() = default;

  virtual bool leads() const = 0;

  // Overwrites the other ranks' buffers with the leader's.
  virtual absl::Status Broadcast(std::span<Buffer> buffers) = 0;

  // Overwrites the leader's list with the sum of every rank's.
  virtual absl::Status Reduce(TensorList& list) = 0;
};

struct GroupTerms {
  std::string id;
  int rank = 0;
  int ranks = 1;
  size_t max_bytes = 0;                     // Of one call.
  std::chrono::duration<double> timeout{};  // For joining, and for each call.
  // Ends any wait once it is set. It must outlive the group.
  const std::atomic<bool>* abandon = nullptr;
};

// What makes groups on one device. Thread-safe. It fails with Cancelled.
class Collective {
 public:
  virtual ~Collective() = default;

  // The leader calls this for each group, and the others reach it through the id.
  virtual absl::StatusOr<std::string> NewGroupId() = 0;

  // Returns once every rank has joined.
  virtual absl::StatusOr<std::unique_ptr<Group>> Join(const GroupTerms& terms) = 0;
};

}  // namespace eligo
