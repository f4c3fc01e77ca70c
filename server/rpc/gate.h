// Who is let in, and how many at once.
#pragma once

#include <grpcpp/server_context.h>

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/access/users.h"

namespace eligo {

// Thread-safe.
class Gate {
 public:
  // A place among the streams, until it is destroyed.
  using Pass = std::unique_ptr<std::atomic<int>, void (*)(std::atomic<int>*)>;

  // Fails unless that peer, as gRPC names it, may come in without a token.
  using PeerCheck = std::function<absl::Status(const std::string& peer)>;

  // `role` is "client" or "worker". The token is the administrator's. If it is empty, whoever
  // passes the check is let in as that, until there are users.
  Gate(std::string role, std::string token, PeerCheck check_peer, int max_streams);

  // Replaces those of the last call.
  void SetUsers(UsersByToken users);

  absl::StatusOr<User> Admit(const grpc::ServerContext& context) const;
  // For a call that holds a thread for as long as its caller likes.
  absl::StatusOr<Pass> AdmitStream(const grpc::ServerContext& context);

 private:
  const std::string role_;
  const std::string token_;
  const PeerCheck check_peer_;
  const int max_streams_;
  std::atomic<int> streams_ = 0;
  mutable std::mutex mutex_;
  // By the digest of their header, so that the time of a search says nothing of any token.
  std::optional<std::map<std::string, User>> known_;
};

// A fault of the server's own disk becomes UNAVAILABLE, whatever its cause.
grpc::Status ToGrpc(const absl::Status& status);

}  // namespace eligo
