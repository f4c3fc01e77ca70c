#include "core/rpc/channel.h"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/protocol/chunks.h"

namespace eligo {
namespace {

// A coordinator ends a call with a status, or cancels it. gRPC has only these words for a call that
// was reset with an error, or answered with HTTP's "too large".
bool LooksLikeAProxy(const grpc::Status& status) {
  return (status.error_code() == grpc::StatusCode::INTERNAL &&
          absl::StrContains(status.error_message(), "RST_STREAM")) ||
         absl::StrContains(status.error_message(), "http2 header with status: 413");
}

}  // namespace

std::shared_ptr<grpc::Channel> Dial(const Endpoint& endpoint) {
  const auto milliseconds = [](absl::Duration time) {
    return static_cast<int>(absl::ToInt64Milliseconds(time));
  };
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(kMaxFrameBytes);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, milliseconds(endpoint.keepalive));
  // The second has no public name, but is the one that limits the wait for a ping's answer.
  for (const char* timeout : {GRPC_ARG_KEEPALIVE_TIMEOUT_MS, "grpc.http2.ping_timeout_ms"}) {
    arguments.SetInt(timeout, milliseconds(std::max(endpoint.keepalive, absl::Seconds(1))));
  }
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  // gRPC's own back-off grows to two minutes, and is shared by all channels to one address.
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, milliseconds(endpoint.reconnect));
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, milliseconds(endpoint.reconnect));
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // Despite its name, this is how long one attempt to connect may take.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 5000);
  if (IsLoopback(endpoint.address)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);

  const Tls& tls = endpoint.tls;
  const bool plain = tls.ca.empty() && tls.certificate.empty();
  return grpc::CreateCustomChannel(endpoint.address,
                                   plain ? grpc::InsecureChannelCredentials()
                                         : grpc::SslCredentials({tls.ca, tls.key, tls.certificate}),
                                   arguments);
}

void Authorize(const Endpoint& endpoint, grpc::ClientContext& context) {
  if (!endpoint.token.empty()) context.AddMetadata("authorization", "Bearer " + endpoint.token);
}

absl::Status FromGrpc(const grpc::Status& status, const Endpoint& endpoint) {
  const auto code = static_cast<absl::StatusCode>(status.error_code());
  if (LooksLikeAProxy(status)) {
    return absl::Status(
        code,
        absl::StrCat("the call to ", endpoint.address, " was cut off (", status.error_message(),
                     "), most likely by a proxy on the way; lift its limits on a request's "
                     "size and time, in nginx with client_max_body_size 0 and long "
                     "grpc_read_timeout and grpc_send_timeout"));
  }
  if (code != absl::StatusCode::kUnavailable && code != absl::StatusCode::kDeadlineExceeded) {
    return absl::Status(code, status.error_message());
  }
  return absl::Status(code, absl::StrCat("the coordinator at ", endpoint.address,
                                         " is unavailable: ", status.error_message()));
}

}  // namespace eligo
