#include "server/rpc/local_peer.h"

#include <arpa/inet.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace eligo {
namespace {

// Writes an address of either family as one of IPv6.
bool ParseHost(std::string_view host, void* address) {
  const std::string bare = absl::StrReplaceAll(
      host, {{"ipv4:", ""}, {"ipv6:", ""}, {"%5B", ""}, {"%5D", ""}, {"[", ""}, {"]", ""}});
  const std::string text = absl::StrCat(absl::StrContains(bare, ':') ? "" : "::ffff:", bare);
  return inet_pton(AF_INET6, text.c_str(), address) == 1;
}

// See sock_diag(7).
absl::StatusOr<inet_diag_msg> FindSocket(const inet_diag_sockid& id) {
  const struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request = {{sizeof(request), SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST},
               {.sdiag_family = AF_INET6, .sdiag_protocol = IPPROTO_TCP, .id = id}};
  struct {
    nlmsghdr header;
    union {
      inet_diag_msg found;
      nlmsgerr fault;
    };
  } reply{};
  const int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
  if (kernel < 0) return absl::ErrnoToStatus(errno, "sock_diag");
  const absl::Cleanup closing = [kernel] { close(kernel); };
  if (send(kernel, &request, sizeof(request), 0) < 0 ||
      recv(kernel, &reply, sizeof(reply), 0) < 0) {
    return absl::ErrnoToStatus(errno, "sock_diag");
  }
  if (reply.header.nlmsg_type == SOCK_DIAG_BY_FAMILY) return reply.found;
  return absl::ErrnoToStatus(reply.fault.error < 0 ? -reply.fault.error : EPROTO, "sock_diag");
}

}  // namespace

absl::StatusOr<uid_t> UserOfPeer(std::string_view peer, std::string_view listen, int port) {
  std::string_view host = listen.substr(0, listen.rfind(':'));
  if (host == "localhost") host = absl::StrContains(peer, '.') ? "127.0.0.1" : "::1";
  const size_t colon = peer.rfind(':');
  inet_diag_sockid id = {.idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}};
  int peer_port = 0;
  if (!absl::SimpleAtoi(peer.substr(colon + 1), &peer_port) ||
      !ParseHost(peer.substr(0, colon), id.idiag_src) || !ParseHost(host, id.idiag_dst)) {
    return absl::InvalidArgumentError(absl::StrCat(peer, " is no address"));
  }
  id.idiag_sport = htons(peer_port);
  id.idiag_dport = htons(port);
  const absl::StatusOr<inet_diag_msg> found = FindSocket(id);
  if (!found.ok()) return found.status();
  // Otherwise it is a listener on the same port, or has been closed and is said to be root's.
  if (found->idiag_state != TCP_ESTABLISHED) return absl::NotFoundError("it has hung up");
  return found->idiag_uid;
}

}  // namespace eligo
