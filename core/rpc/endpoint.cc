#include "core/rpc/endpoint.h"

#include <arpa/inet.h>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/job/wording.h"

namespace eligo {
namespace {

std::string Host(std::string_view address) {
  return std::string(address.substr(0, address.rfind(':')));
}

bool InBrackets(std::string_view host) { return host.starts_with('[') && host.ends_with(']'); }

}  // namespace

absl::Status CheckAddress(std::string_view address) {
  const std::string host = Host(address);
  uint32_t port = 0;
  if (!host.empty() && host.size() < address.size() &&
      host.find_first_of(InBrackets(host) ? ",/ " : ",/ :") == std::string::npos &&
      absl::SimpleAtoi(address.substr(host.size() + 1), &port) && port <= 65535) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      absl::StrCat(Quoted(address), " is no address; write HOST:PORT, such as ", kDefaultAddress));
}

bool IsLoopback(std::string_view address) {
  const std::string host = Host(address);
  if (in_addr ip{}; inet_pton(AF_INET, host.c_str(), &ip) == 1) {
    return ntohl(ip.s_addr) >> 24 == IN_LOOPBACKNET;
  }
  return host == "localhost" || host == "[::1]";
}

absl::Status CheckTokenIsSafe(const Endpoint& endpoint) {
  if (endpoint.token.empty() || !endpoint.tls.ca.empty() || !endpoint.tls.certificate.empty() ||
      endpoint.private_network || IsLoopback(endpoint.address)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "the token would reach ", endpoint.address,
      " unencrypted; give --tls-ca, or --private-network if nobody else can listen in"));
}

}  // namespace eligo
