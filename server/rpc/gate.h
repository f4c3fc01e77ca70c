// Who is let in, and how many at once.
#pragma once

#include <grpcpp/server_context.h>

#include <atomic>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace eligo {

class Gate {
 public:
  // A place among the streams, until it is destroyed.
  using Pass = std::unique_ptr<std::atomic<int>, void (*)(std::atomic<int>*)>;

  // With an empty token, everyone is let in. `role` is "client" or "worker".
  Gate(std::string role, const std::string& token, int max_streams);

  absl::Status Admit(const grpc::ServerContext& context) const;
  // For a call that holds a thread for as long as its caller likes.
  absl::StatusOr<Pass> AdmitStream(const grpc::ServerContext& context);

 private:
  const std::string role_;
  const std::string digest_;  // Of the header that is expected.
  const int max_streams_;
  std::atomic<int> streams_ = 0;
};

// A fault of the server's own disk becomes UNAVAILABLE, whatever its cause.
grpc::Status ToGrpc(const absl::Status& status);

}  // namespace eligo
