// The workers of one generation that exchange tensors among themselves (docs/gpu.md). Rank 0 leads.
#pragma once

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace eligo {

// Every rank makes the same calls. A call that fails does so
// with Cancelled, and only the destructor may follow it. Not thread-safe.
class Group {
 public:
  virtual ~Group() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Returns the bytes of every rank, by rank. Their sizes may differ.
  virtual absl::StatusOr<std::vector<std::string>> Gather(std::string_view mine) = 0;
};

struct GroupTerms {
  std::string id;
  int rank = 0;
  int ranks = 1;
  size_t piece_bytes = 0;                   // A rank sends this much at a time.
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
