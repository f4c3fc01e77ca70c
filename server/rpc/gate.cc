#include "server/rpc/gate.h"

#include <openssl/crypto.h>

#include "absl/strings/str_cat.h"
#include "core/base/files.h"
#include "core/base/sha256.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"

namespace eligo {

Gate::Gate(std::string role, const std::string& token, int max_streams)
    : role_(std::move(role)),
      digest_(token.empty() ? "" : Sha256().Add("Bearer ").Add(token).Finish()),
      max_streams_(max_streams) {}

absl::Status Gate::Admit(const grpc::ServerContext& context) const {
  if (digest_.empty()) return absl::OkStatus();
  const auto header = context.client_metadata().find("authorization");
  if (header == context.client_metadata().end()) {
    return absl::UnauthenticatedError(absl::StrCat("access denied: the coordinator needs its ",
                                                   role_,
                                                   " token, from --token-file or ELIGO_TOKEN"));
  }
  // Digests have one length, so the time taken says nothing of the token's either.
  const std::string given = Sha256().Add({header->second.data(), header->second.size()}).Finish();
  if (CRYPTO_memcmp(given.data(), digest_.data(), digest_.size()) == 0) return absl::OkStatus();
  return absl::UnauthenticatedError(
      absl::StrCat("access denied: that is not the coordinator's ", role_, " token"));
}

absl::StatusOr<Gate::Pass> Gate::AdmitStream(const grpc::ServerContext& context) {
  ELIGO_RETURN_IF_ERROR(Admit(context));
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
