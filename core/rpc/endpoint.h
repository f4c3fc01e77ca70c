#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace eligo {

inline constexpr char kDefaultAddress[] = "127.0.0.1:7470";

// The contents of PEM files.
struct Tls {
  std::string
      certificate;  // One's own, with its key. A client needs one only if the server has a `ca`.
  std::string key;
  std::string
      ca;  // That must have signed the other side's. A client uses TLS if it has any of these.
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
};

// Fails unless the address is HOST:PORT, with an IPv6 host in brackets.
absl::Status CheckAddress(std::string_view address);

// Whether only this machine can reach that address. Of names, only "localhost" counts.
bool IsLoopback(std::string_view address);

}  // namespace eligo
