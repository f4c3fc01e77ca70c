#pragma once

#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace eligo {

class MetricsPage;

// Serves /metrics over HTTP, until it is destroyed.
class MetricsListener {
 public:
  // Called for each scrape, from the listener's threads.
  using Writer = std::function<void(MetricsPage&)>;

  // The address is HOST:PORT, and port 0 is any that is free.
  static absl::StatusOr<std::unique_ptr<MetricsListener>> Start(const std::string& address,
                                                                Writer write);
  virtual ~MetricsListener() = default;

  // With the port that it got.
  virtual std::string url() const = 0;
};

}  // namespace eligo
