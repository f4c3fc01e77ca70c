// `eligo server` and `eligo worker`: the commands that run until they are told to stop.
#include <csignal>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/credentials.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "cli/service_commands.h"
#include "core/base/machine.h"
#include "core/base/status_macros.h"
#include "core/base/steady_time.h"
#include "core/base/text.h"
#include "core/metrics/listener.h"
#include "server/server.h"
#include "worker/process/connection.h"
#include "worker/process/local_machine.h"

namespace eligo::cli {
namespace {

constexpr size_t kServerStackBytes = 1 << 20;  // It has a thread for each stream.
// How long a worker that leaves gives its environments to close.
constexpr absl::Duration kClosingPatience = absl::Seconds(5);

std::atomic<bool> hung_up = false;

void BecomeDaemon() {
  CatchInterrupt();
  std::signal(SIGPIPE, SIG_IGN);  // Whoever reads the log may go away.
}

absl::StatusOr<std::unique_ptr<Server>> StartServer(const ServerArguments& arguments) {
  ServerOptions options{.state_dir = arguments.state_dir,
                        .listen = arguments.listen,
                        .users_file = arguments.users_file,
                        .insecure = arguments.insecure,
                        .private_network = arguments.private_network,
                        .memory_bytes = arguments.memory_bytes,
                        .worker_timeout = absl::Seconds(arguments.worker_timeout_seconds),
                        .nccl_timeout = absl::Seconds(arguments.nccl_timeout_seconds),
                        .nccl_min_bytes = arguments.nccl_min_bytes,
                        .always_spread = arguments.always_spread,
                        .log = Log};
  if (arguments.metrics_listen != kOff) options.metrics_listen = arguments.metrics_listen;
  ELIGO_ASSIGN_OR_RETURN(options.client_token, ReadToken(arguments.token_file));
  ELIGO_ASSIGN_OR_RETURN(options.worker_token, ReadToken(arguments.worker_token_file));
  ELIGO_ASSIGN_OR_RETURN(options.tls, ReadTls(arguments.tls));
  return Server::Start(options);
}

}  // namespace

int RunServer(const ServerArguments& arguments) {
  BecomeDaemon();
  if (!arguments.users_file.empty()) std::signal(SIGHUP, [](int) { hung_up = true; });
  SetThreadStacks(kServerStackBytes);
  const absl::StatusOr<std::unique_ptr<Server>> server = StartServer(arguments);
  if (!server.ok()) return Refuse(server.status());
  Log(absl::StrCat("listening on ", (*server)->address()));
  for (; !interrupted; absl::SleepFor(absl::Milliseconds(50))) {
    const absl::Status read = hung_up.exchange(false) ? (*server)->ReloadUsers() : absl::OkStatus();
    if (!read.ok()) Log(absl::StrCat("the users stay as they were: ", read.message()));
  }
  Log("checkpointing the running jobs, and shutting down");
  const absl::Status saved = (*server)->Halt();
  return saved.ok() ? kDone : Refuse(saved, kJobFailed);
}

int RunWorker(const ConnectArguments& connect, const WorkerArguments& arguments) {
  BecomeDaemon();
  const absl::StatusOr<Endpoint> endpoint = ReadEndpoint(connect);
  if (!endpoint.ok()) return Refuse(endpoint.status());
  absl::StatusOr<WorkerOptions> opened = OpenDevice(arguments.device, arguments.access);
  if (!opened.ok()) return Refuse(opened.status());
  WorkerOptions& options = *opened;
  if (!arguments.name.empty()) options.name = Printable(arguments.name);
  if (arguments.memory_bytes > 0) options.memory_bytes = arguments.memory_bytes;
  options.sends_logs = true;
  options.slots = ThreadsFor(options, arguments.threads);
  ThreadPool pool(/*spin=*/true);
  const auto serve = [&](Executor& executor, WorkerMetrics* metrics) {
    const absl::Status status =
        ServeCoordinator(*endpoint, options, executor, interrupted, Log, metrics);
    const int exit_status = status.ok() ? kDone : Refuse(status, kUnreachable);
    for (const absl::Time end = SteadyNow() + kClosingPatience; !pool.idle();) {
      if (SteadyNow() > end) {
        Log("leaving without a job that does not return");
        _exit(exit_status);
      }
      absl::SleepFor(absl::Milliseconds(1));
    }
    return exit_status;
  };
  if (arguments.metrics_listen == kOff) return serve(pool, nullptr);

  WorkerMetrics metrics(pool, options);
  const auto listener = MetricsListener::Start(arguments.metrics_listen,
                                               [&](MetricsPage& page) { metrics.Write(page); });
  if (!listener.ok()) return Refuse(listener.status());
  Log(absl::StrCat("metrics are at ", (*listener)->url()));
  return serve(metrics, &metrics);
}

}  // namespace eligo::cli
