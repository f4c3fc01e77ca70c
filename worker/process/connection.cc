#include "worker/process/connection.h"

#include <unistd.h>

#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/protocol/chunks.h"
#include "core/rpc/channel.h"
#include "eligo/v1/worker_service.grpc.pb.h"

namespace eligo {
namespace {

using Clock = std::chrono::steady_clock;

// How soon a request to leave is noticed. A signal handler can do no more than set it.
constexpr auto kGlance = std::chrono::milliseconds(50);

// One stream. The worker's lanes share it, and may outlast it.
class Link {
 public:
  void Open(const Endpoint& endpoint) {
    Authorize(endpoint, context_);
    stream_ = v1::WorkerService::NewStub(Dial(endpoint))->Work(&context_);
  }

  void Send(ToCoordinator envelope) {
    const std::scoped_lock lock(writing_);
    if (closed_) return;
    WriteFrames<v1::WorkRequest>(std::move(envelope), [this](const v1::WorkRequest& frame) {
      return stream_->Write(frame);
    });
  }

  absl::StatusOr<std::optional<ToWorker>> Receive(ByteBudget& budget) {
    return ReadFrames<v1::WorkResponse, v1::CoordinatorMessage>(
        budget, [this](v1::WorkResponse& frame) { return stream_->Read(&frame); });
  }

  void Cancel() { context_.TryCancel(); }

  // After Cancel, or after the stream has ended.
  grpc::Status Close() {
    const std::scoped_lock lock(writing_);
    closed_ = true;
    return stream_->Finish();
  }

 private:
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientReaderWriter<v1::WorkRequest, v1::WorkResponse>> stream_;
  std::mutex writing_;
  bool closed_ = false;
};

// Sends heartbeats, and passes on the request to leave, whatever the lanes are doing.
class Pulse {
 public:
  Pulse(Link& link, const std::atomic<bool>& leave)
      : thread_([this, &link, &leave](const std::stop_token& stop) { Beat(link, leave, stop); }) {}

  void Start(double seconds) { period_ = std::clamp(seconds, 0.001, 3600.0); }

 private:
  void Beat(Link& link, const std::atomic<bool>& leave, const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any sleeper;
    bool left = false;
    for (auto last = Clock::now(); !stop.stop_requested();) {
      const std::chrono::duration<double> period(period_);
      const bool welcomed = period.count() > 0;
      ToCoordinator envelope;
      if (leave && !std::exchange(left, true)) {
        if (!welcomed) return link.Cancel();
        envelope.message.mutable_leave();
      } else if (welcomed && Clock::now() - last >= period) {
        envelope.message.mutable_heartbeat();
        last = Clock::now();
      }
      if (envelope.message.kind_case() != v1::WorkerMessage::KIND_NOT_SET)
        link.Send(std::move(envelope));
      sleeper.wait_for(lock, stop, welcomed && period < kGlance ? period : kGlance,
                       [] { return false; });
    }
  }

  std::atomic<double> period_ = 0;
  std::jthread thread_;
};

// Returns OK if the worker was let go, and PermissionDenied if dialling again would not help.
absl::Status Serve(const Endpoint& endpoint, const WorkerOptions& options, Executor& executor,
                   const std::atomic<bool>& leave, const std::function<void()>& on_welcome,
                   WorkerMetrics* metrics) {
  const auto link = std::make_shared<Link>();
  Pulse pulse(*link, leave);
  link->Open(endpoint);
  Worker worker(options, executor,
                [link](ToCoordinator envelope) { link->Send(std::move(envelope)); });
  link->Send(worker.Hello());

  // The worker refuses an assignment that does not fit, but only once it has arrived.
  ByteBudget budget(std::numeric_limits<uint64_t>::max());
  std::optional<absl::Status> outcome;
  while (!outcome) {
    absl::StatusOr<std::optional<ToWorker>> received = link->Receive(budget);
    if (!received.ok()) {
      outcome = received.status();
    } else if (!received->has_value()) {
      const absl::Status status = FromGrpc(link->Close(), endpoint);
      const bool lost = status.ok() || absl::IsCancelled(status);
      return lost ? absl::UnavailableError("the coordinator closed the connection") : status;
    } else if (const v1::CoordinatorMessage& message = (*received)->message;
               message.has_dismiss()) {
      const v1::Dismiss& dismiss = message.dismiss();
      const auto code = dismiss.permanent() ? absl::StatusCode::kPermissionDenied
                                            : absl::StatusCode::kUnavailable;
      outcome = dismiss.reason().empty() ? absl::OkStatus() : absl::Status(code, dismiss.reason());
    } else if (message.has_welcome()) {
      pulse.Start(message.welcome().heartbeat_seconds());
      on_welcome();
    } else {
      if (metrics != nullptr) metrics->Received(**received);
      worker.Receive(**std::move(received));
    }
  }
  link->Cancel();
  link->Close();
  return *outcome;
}

}  // namespace

absl::Status ServeCoordinator(const Endpoint& endpoint, WorkerOptions options, Executor& executor,
                              const std::atomic<bool>& leave,
                              const std::function<void(std::string_view)>& log,
                              WorkerMetrics* metrics) {
  options.tls = !endpoint.tls.ca.empty() || !endpoint.tls.certificate.empty();
  if (options.gpu_health) {
    // The job that fails may not be at fault, and every later one would fail too.
    options.before_failure = [health = options.gpu_health, log] {
      const absl::Status status = health();
      if (status.ok()) return;
      log(absl::StrCat(status.message(), "; exiting, so that its jobs go on elsewhere"));
      _exit(EXIT_FAILURE);
    };
  }
  absl::Status last;
  const auto on_welcome = [&] {
    log(absl::StrCat("connected to ", endpoint.address, " as ", options.name, ", with ",
                     Plural(options.slots, "thread")));
    last = absl::OkStatus();
    if (metrics != nullptr) metrics->Connected();
  };
  while (!leave) {
    const absl::Status status = Serve(endpoint, options, executor, leave, on_welcome, metrics);
    if (metrics != nullptr) metrics->Disconnected();
    if (status.ok() || absl::IsPermissionDenied(status) || absl::IsUnauthenticated(status))
      return status;
    if (!leave && std::exchange(last, status) != status)
      log(absl::StrCat(status.message(), "; trying again"));
    const auto until = Clock::now() + absl::ToChronoNanoseconds(endpoint.reconnect);
    while (!leave && Clock::now() < until) std::this_thread::sleep_for(kGlance);
  }
  return absl::OkStatus();
}

}  // namespace eligo
