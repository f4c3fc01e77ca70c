#include "server/server.h"

#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/resource.h>
#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "core/base/build_id.h"
#include "core/base/files.h"
#include "core/base/machine.h"
#include "core/base/status_macros.h"
#include "core/base/steady_time.h"
#include "core/job/limits.h"
#include "core/metrics/listener.h"
#include "core/protocol/chunks.h"
#include "rpc/health.pb.h"
#include "server/metrics/cluster_metrics.h"
#include "server/metrics/job_metrics.h"
#include "server/metrics/rpc_metrics.h"
#include "server/rpc/local_peer.h"
#include "server/rpc/services.h"

namespace eligo {
namespace {

constexpr int kDiskThreads = 4;
constexpr int kMaxClientStreams = 512;
constexpr int kMaxCallThreads = 5000;  // For every worker's and client's stream, and some calls.
constexpr rlim_t kOwnFiles = 128;      // The database, checkpoints, listeners and gRPC's own.
constexpr absl::Duration kHaltPatience = absl::Seconds(20);

absl::Status CheckAccess(const ServerOptions& options) {
  ELIGO_RETURN_IF_ERROR(CheckAddress(options.listen));
  if (!options.metrics_listen.empty()) ELIGO_RETURN_IF_ERROR(CheckAddress(options.metrics_listen));
  const bool guards_clients = !options.client_token.empty() || !options.users_file.empty();
  const bool open = !guards_clients || options.worker_token.empty();
  if (open && !options.insecure && !IsLoopback(options.listen)) {
    return absl::InvalidArgumentError(
        absl::StrCat("anyone who reaches ", options.listen,
                     " could use this server; give --worker-token-file with --token-file or "
                     "--users-file, or --insecure"));
  }
  if (guards_clients && options.worker_token.empty() && !options.insecure) {
    return absl::InvalidArgumentError(
        "clients need a token, so workers need one too, since they see the jobs; give "
        "--worker-token-file too");
  }
  if (options.tls.certificate.empty() && !IsLoopback(options.listen) && !options.private_network &&
      !options.insecure) {
    return absl::InvalidArgumentError(absl::StrCat(
        "tokens and jobs would reach ", options.listen,
        " unencrypted; give --tls-cert and --tls-key, or --private-network if nobody else can "
        "listen in"));
  }
  if (!open && options.client_token == options.worker_token) {
    return absl::InvalidArgumentError(
        "the client and worker tokens are the same, which would let every worker control every "
        "job");
  }
  if (options.tls.certificate.empty() && !options.tls.ca.empty()) {
    return absl::InvalidArgumentError("a server's --tls-ca needs --tls-cert and --tls-key");
  }
  return absl::OkStatus();
}

// Nothing if there is no such option.
absl::StatusOr<std::optional<UsersByToken>> ReadUsers(const ServerOptions& options) {
  if (options.users_file.empty()) return std::nullopt;
  ELIGO_ASSIGN_OR_RETURN(const std::string text, ReadFile(options.users_file, kMaxJobBytes));
  ELIGO_ASSIGN_OR_RETURN(UsersByToken users, ParseUsers(text, options.users_file));
  for (const std::string& token : {options.client_token, options.worker_token}) {
    if (!users.contains(token)) continue;
    return absl::InvalidArgumentError(absl::StrCat(options.users_file, ": ", users.at(token).name,
                                                   " has the client or the worker token; each "
                                                   "user needs one of their own"));
  }
  return users;
}

// Each connection is an open file, and a process usually starts with leave for 1,024.
void RaiseFileLimit(const ServerOptions& options) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  const rlimit raised{.rlim_cur = limit.rlim_max, .rlim_max = limit.rlim_max};
  if (setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  constexpr rlim_t kWanted = kMaxCallThreads + kOwnFiles;
  if (limit.rlim_cur >= kWanted) return;
  options.log(absl::StrCat("note: the limit of ", limit.rlim_cur, " open files allows about ",
                           limit.rlim_cur - std::min(limit.rlim_cur / 2, kOwnFiles),
                           " workers and clients at once; for more, raise the hard limit (ulimit "
                           "-Hn) to ",
                           kWanted));
}

std::shared_ptr<grpc::ServerCredentials> Credentials(const Tls& tls) {
  if (tls.certificate.empty()) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options(
      tls.ca.empty() ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                     : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  options.pem_root_certs = tls.ca;
  options.pem_key_cert_pairs.push_back({tls.key, tls.certificate});
  return grpc::SslServerCredentials(options);
}

void Configure(grpc::ServerBuilder& builder, int64_t memory) {
  builder.SetMaxReceiveMessageSize(kMaxFrameBytes);
  builder.SetResourceQuota(grpc::ResourceQuota().Resize(memory / 4).SetMaxThreads(kMaxCallThreads));
  // A fixed window: gRPC would widen it until a hundred MB of a checkpoint waited in memory.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_BDP_PROBE, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_STREAM_LOOKAHEAD_BYTES, 4 << 20);
  // Otherwise a second server could bind the same port, and get half of the calls.
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // Callers may ping as often as they like, and those that have vanished are found out.
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PING_STRIKES, 0);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_PERMIT_WITHOUT_CALLS, 1);
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000);
}

}  // namespace

struct Server::Parts {
  Parts(std::unique_ptr<StateFolder> folder, const ServerOptions& options, int64_t memory)
      : options(options),
        state(std::move(folder)),
        host(*state, {.settings = {.build = BuildId(),
                                   .worker_timeout = options.worker_timeout,
                                   .nccl_timeout = options.nccl_timeout,
                                   .nccl_min_bytes = options.nccl_min_bytes,
                                   .always_spread = options.always_spread,
                                   .memory_bytes = memory},
                      .disk_threads = kDiskThreads,
                      .log = options.log,
                      .observer = options.metrics_listen.empty() ? nullptr : &job_metrics}),
        api(*state, host),
        clients("client", options.client_token, std::bind_front(&Parts::CheckPeer, this),
                kMaxClientStreams),
        jobs(MakeJobService(api, clients)),
        workers(MakeWorkerService(host, *state, options.worker_token,
                                  std::bind_front(&Parts::CheckPeer, this), memory,
                                  std::bind_front(&RpcMetrics::WorkEnded, &rpc_metrics))) {}

  // Where no token is asked for. A caller's certificate is as good as one.
  absl::Status CheckPeer(const std::string& peer) const {
    if (options.insecure || !options.tls.ca.empty()) return absl::OkStatus();
    const absl::StatusOr<uid_t> user = UserOfPeer(peer, options.listen, port);
    if (user.ok() && *user == geteuid()) return absl::OkStatus();
    const std::string text = absl::StrCat(
        "without tokens, the coordinator serves only the user who started it",
        user.ok() ? ""
                  : absl::StrCat(", and it cannot tell who calls (", user.status().message(), ")"),
        "; to let others in, start it with --token-file and --worker-token-file");
    return absl::IsResourceExhausted(user.status())
               ? absl::UnavailableError(text)
               : absl::UnauthenticatedError(absl::StrCat("access denied: ", text));
  }

  void WriteMetrics(MetricsPage& page) {
    WriteClusterMetrics(host, state->database(), page);
    job_metrics.Write(page, SteadyNow());
    rpc_metrics.Write(page);
  }

  const ServerOptions options;
  int port = 0;  // gRPC sets it before the first call.
  std::unique_ptr<StateFolder> state;
  JobMetrics job_metrics;
  RpcMetrics rpc_metrics;
  Host host;
  JobApi api;
  Gate clients;
  std::unique_ptr<grpc::Service> jobs;
  std::unique_ptr<grpc::Service> workers;
  std::unique_ptr<grpc::Server> server;
  std::unique_ptr<MetricsListener> metrics;
  std::string address;
};

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerOptions& options) {
  ELIGO_RETURN_IF_ERROR(CheckAccess(options));
  ELIGO_ASSIGN_OR_RETURN(std::optional<UsersByToken> users, ReadUsers(options));
  ELIGO_ASSIGN_OR_RETURN(std::unique_ptr<StateFolder> state, StateFolder::Open(options.state_dir));
  RaiseFileLimit(options);
  const int64_t memory = options.memory_bytes > 0 ? options.memory_bytes : MemoryForJobs();
  auto parts = std::make_unique<Parts>(std::move(state), options, memory);
  if (users) parts->clients.SetUsers(*std::move(users));
  if (!options.metrics_listen.empty()) {
    const auto write = std::bind_front(&Parts::WriteMetrics, parts.get());
    ELIGO_ASSIGN_OR_RETURN(parts->metrics, MetricsListener::Start(options.metrics_listen, write));
    options.log(absl::StrCat("metrics are at ", parts->metrics->url()));
  }
  ELIGO_RETURN_IF_ERROR(parts->api.Reopen());

  grpc::EnableDefaultHealthCheckService(true);
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  Configure(builder, UsableMemory());
  if (parts->metrics != nullptr) parts->rpc_metrics.Watch(builder);
  builder.AddListeningPort(options.listen, Credentials(options.tls), &parts->port);
  builder.RegisterService(parts->jobs.get()).RegisterService(parts->workers.get());
  parts->server = builder.BuildAndStart();
  if (parts->server == nullptr) {
    return absl::FailedPreconditionError(absl::StrCat(
        "cannot listen on ", options.listen, "; is the port in use",
        options.tls.certificate.empty() ? "?" : ", or do the certificate and the key not match?"));
  }
  for (const char* service : {"eligo.v1.JobService", "eligo.v1.WorkerService"}) {
    parts->server->GetHealthCheckService()->SetServingStatus(service, true);
  }
  parts->address =
      absl::StrCat(options.listen.substr(0, options.listen.rfind(':') + 1), parts->port);
  return std::unique_ptr<Server>(new Server(std::move(parts)));
}

Server::Server(std::unique_ptr<Parts> parts) : parts_(std::move(parts)) {}

Server::~Server() { parts_->server->Shutdown(std::chrono::system_clock::now()); }

absl::Status Server::Halt() {
  parts_->server->GetHealthCheckService()->Shutdown();
  return parts_->host.Halt(kHaltPatience);
}

absl::Status Server::ReloadUsers() {
  ELIGO_ASSIGN_OR_RETURN(std::optional<UsersByToken> users, ReadUsers(parts_->options));
  if (!users) return absl::OkStatus();
  const size_t count = users->size();
  parts_->clients.SetUsers(*std::move(users));
  parts_->options.log(
      absl::StrCat("read ", Plural(count, "user"), " from ", parts_->options.users_file));
  return absl::OkStatus();
}

const std::string& Server::address() const { return parts_->address; }

}  // namespace eligo
