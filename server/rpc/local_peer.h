// Who is at the other end of a connection over loopback.
#pragma once

#include <sys/types.h>

#include <string_view>

#include "absl/status/statusor.h"

namespace eligo {

// The user who opened the socket of `peer`, which is as gRPC names it. `listen` is the server's
// HOST:PORT, and `port` the one that it got. Fails unless the kernel has that connection open.
absl::StatusOr<uid_t> UserOfPeer(std::string_view peer, std::string_view listen, int port);

}  // namespace eligo
