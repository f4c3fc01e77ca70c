#pragma once

#include <string>

#include "absl/time/time.h"

namespace eligo {

inline constexpr char kDefaultAddress[] = "127.0.0.1:7470";

// The contents of PEM files. A client uses TLS if it has any of them.
struct Tls {
  // One's own, with its key. A client needs one only if the server has a `ca`.
  std::string certificate;
  std::string key;
  // That must have signed the other side's.
  std::string ca;
};

// Where a coordinator is, and how to get in.
struct Endpoint {
  std::string address = kDefaultAddress;
  std::string token;
  Tls tls;
  // A quiet connection is pinged this often, and given up if the answer takes as long again.
  absl::Duration keepalive = absl::Seconds(10);
  // The pause between attempts to connect. It does not grow.
  absl::Duration reconnect = absl::Seconds(1);
  // Nobody else can listen in, so the token may go beyond loopback without TLS.
  bool private_network = false;
};

}  // namespace eligo
