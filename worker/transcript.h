#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>

#include "core/protocol/protocol.h"

namespace eligo {

// What one job's environments have printed, on its way to the coordinator. However much that is, it
// goes in a few messages a second. Thread-safe.
class Transcript {
 public:
  Transcript(std::string job_id, std::function<void(ToCoordinator)> send)
      : job_id_(std::move(job_id)), send_(std::move(send)) {}
  ~Transcript() { Flush(); }

  // Also sends what is due.
  void Add(std::string_view text);
  void Flush();

 private:
  void Send();

  const std::string job_id_;
  const std::function<void(ToCoordinator)> send_;
  std::mutex mutex_;
  std::string unsent_;
  std::chrono::steady_clock::time_point due_;
};

}  // namespace eligo
