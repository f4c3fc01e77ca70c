#pragma once

#include <grpcpp/server_builder.h>

#include <map>
#include <memory>
#include <string>

#include "core/metrics/page.h"

namespace eligo {

// How calls to eligo's own gRPC methods end, and how long they take. Thread-safe.
class RpcMetrics {
 public:
  RpcMetrics();
  ~RpcMetrics();

  // The server must not outlive this.
  void Watch(grpc::ServerBuilder& builder);

  // Counts a worker's stream, which Watch leaves alone: an interceptor would slow every message.
  void WorkEnded(const grpc::Status& status);

  void Write(MetricsPage& page) const;

 private:
  struct Method;
  class Call;
  class Calls;

  // By gRPC's path. Fixed, so that no caller can add a series.
  std::map<std::string, std::unique_ptr<Method>, std::less<>> methods_;
};

}  // namespace eligo
