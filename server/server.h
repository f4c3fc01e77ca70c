#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "core/rpc/endpoint.h"

namespace eligo {

struct ServerOptions {
  std::filesystem::path state_dir;
  std::string listen = kDefaultAddress;  // Port 0 is any that is free.
  std::string metrics_listen;            // Empty for no metrics.
  // An empty token lets in the server's own user, on loopback, or everyone if it is `insecure`.
  std::string client_token;
  std::string worker_token;
  std::string users_file;  // If there is one, clients need a token in any case.
  bool insecure = false;
  Tls tls;
  bool private_network = false;  // It may do without TLS beyond loopback.
  int64_t memory_bytes = 0;      // For its jobs. 0 is most of what it may use.
  absl::Duration worker_timeout = absl::Seconds(10);
  absl::Duration nccl_timeout = absl::Seconds(60);
  int64_t nccl_min_bytes = 4 << 20;
  bool always_spread = false;
  std::function<void(std::string_view)> log = [](std::string_view) {};
};

// A coordinator on a state folder, serving clients and workers over gRPC.
class Server {
 public:
  // Goes on with the folder's unfinished jobs.
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServerOptions& options);

  // Closes every connection.
  ~Server();

  // Checkpoints the running jobs, for up to 20 seconds, and starts no more. Fails, naming them, if
  // some were not saved.
  absl::Status Halt();

  // Reads the users file again. If that fails, the users stay as they were.
  absl::Status ReloadUsers();

  // With the port that it got.
  const std::string& address() const;

 private:
  struct Parts;
  explicit Server(std::unique_ptr<Parts> parts);

  std::unique_ptr<Parts> parts_;
};

}  // namespace eligo
