// Tokens and certificates, from the files that flags name. No error shows their contents.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "cli/service_commands.h"
#include "core/rpc/endpoint.h"

namespace eligo::cli {

// Empty if the path is.
absl::StatusOr<std::string> ReadToken(const std::string& path);

absl::StatusOr<Tls> ReadTls(const TlsArguments& arguments);

// Without a token file, the token is ELIGO_TOKEN.
absl::StatusOr<Endpoint> ReadEndpoint(const ConnectArguments& arguments);

}  // namespace eligo::cli
