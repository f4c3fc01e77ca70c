#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "eligo/endpoint.h"

namespace eligo {

// Fails unless the address is HOST:PORT, with an IPv6 host in brackets.
absl::Status CheckAddress(std::string_view address);

// Whether only this machine can reach that address. Of names, only "localhost" counts.
bool IsLoopback(std::string_view address);

// Fails if the token would cross a network in the clear, unless that is private.
absl::Status CheckTokenIsSafe(const Endpoint& endpoint);

}  // namespace eligo
