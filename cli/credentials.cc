#include "cli/credentials.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"

namespace eligo::cli {
namespace {

constexpr size_t kMaxTokenBytes = 4096;
constexpr size_t kMaxPemBytes = size_t{1} << 20;

absl::StatusOr<std::string> CleanToken(std::string_view text, std::string_view source) {
  text = absl::StripAsciiWhitespace(absl::StripPrefix(text, "\xEF\xBB\xBF"));
  if (!text.empty() && std::ranges::all_of(text, absl::ascii_isgraph)) return std::string(text);
  return absl::InvalidArgumentError(absl::StrCat(
      source, " must hold a token: one word of ASCII letters, digits and punctuation"));
}

absl::StatusOr<std::string> ReadPem(const std::string& path) {
  if (path.empty()) return "";
  ELIGO_ASSIGN_OR_RETURN(std::string text, ReadFile(path, kMaxPemBytes));
  if (absl::StrContains(text, "-----BEGIN ")) return text;
  return absl::InvalidArgumentError(absl::StrCat(path, " is not in the PEM format"));
}

}  // namespace

absl::StatusOr<std::string> ReadToken(const std::string& path) {
  if (path.empty()) return "";
  ELIGO_ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxTokenBytes));
  return CleanToken(text, path);
}

absl::StatusOr<Tls> ReadTls(const TlsArguments& arguments) {
  Tls tls;
  ELIGO_ASSIGN_OR_RETURN(tls.certificate, ReadPem(arguments.certificate));
  ELIGO_ASSIGN_OR_RETURN(tls.key, ReadPem(arguments.key));
  ELIGO_ASSIGN_OR_RETURN(tls.ca, ReadPem(arguments.ca));
  return tls;
}

absl::StatusOr<Endpoint> ReadEndpoint(const ConnectArguments& arguments) {
  ELIGO_RETURN_IF_ERROR(CheckAddress(arguments.server));
  Endpoint endpoint{.address = arguments.server,
                    .keepalive = absl::Seconds(arguments.keepalive_seconds),
                    .reconnect = absl::Seconds(arguments.reconnect_seconds),
                    .private_network = arguments.private_network};
  ELIGO_ASSIGN_OR_RETURN(endpoint.tls, ReadTls(arguments.tls));
  ELIGO_ASSIGN_OR_RETURN(endpoint.token, ReadToken(arguments.token_file));
  const char* variable =
      std::getenv("ELIGO_TOKEN");  // NOLINT(concurrency-mt-unsafe): no thread yet.
  if (endpoint.token.empty() && variable != nullptr && *variable != '\0') {
    ELIGO_ASSIGN_OR_RETURN(endpoint.token, CleanToken(variable, "ELIGO_TOKEN"));
  }
  ELIGO_RETURN_IF_ERROR(CheckTokenIsSafe(endpoint));
  return endpoint;
}

}  // namespace eligo::cli
