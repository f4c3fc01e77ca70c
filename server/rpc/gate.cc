#include "server/rpc/gate.h"

#include "absl/strings/str_cat.h"
#include "core/base/files.h"
#include "core/base/sha256.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"

namespace eligo {

Gate::Gate(std::string role, std::string token, PeerCheck check_peer, int max_streams)
    : role_(std::move(role)),
      token_(std::move(token)),
      check_peer_(std::move(check_peer)),
      max_streams_(max_streams) {
  if (!token_.empty()) SetUsers({});
}

void Gate::SetUsers(UsersByToken users) {
  if (!token_.empty()) users[token_] = User::Administrator();
  std::map<std::string, User> known;
  for (auto& [token, user] : users) {
    known[Sha256().Add("Bearer ").Add(token).Finish()] = std::move(user);
  }
  const std::scoped_lock lock(mutex_);
  known_ = std::move(known);
}

absl::StatusOr<User> Gate::Admit(const grpc::ServerContext& context) const {
  const std::scoped_lock lock(mutex_);
  if (!known_) {
    ELIGO_RETURN_IF_ERROR(check_peer_(context.peer()));
    return User::Administrator();
  }
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end()) {
    return absl::UnauthenticatedError(absl::StrCat("access denied: the coordinator needs a ", role_,
                                                   " token, from --token-file or ELIGO_TOKEN"));
  }
  const auto found =
      known_->find(Sha256().Add({header->second.data(), header->second.size()}).Finish());
  if (found != known_->end()) return found->second;
  return absl::UnauthenticatedError(
      absl::StrCat("access denied: the coordinator has no such ", role_, " token"));
}

absl::StatusOr<Gate::Pass> Gate::AdmitStream(const grpc::ServerContext& context) {
  ELIGO_RETURN_IF_ERROR(Admit(context).status());
  Pass pass(&streams_, [](std::atomic<int>* streams) { --*streams; });
  if (++streams_ <= max_streams_) return pass;
  return absl::ResourceExhaustedError(
      absl::StrCat("the coordinator is at its limit of ", max_streams_, " ", role_, " streams"));
}

grpc::Status ToGrpc(const absl::Status& status) {
  // A status travels in a header, which clients cut off at 8 KiB once it is percent-encoded.
  return {IsFileError(status) ? grpc::UNAVAILABLE : static_cast<grpc::StatusCode>(status.code()),
          Printable(status.message(), 2000)};
}

}  // namespace eligo
