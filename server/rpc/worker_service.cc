#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "core/base/lack_of_memory.h"
#include "core/protocol/chunks.h"
#include "eligo/v1/worker_service.grpc.pb.h"
#include "server/rpc/gate.h"
#include "server/rpc/services.h"

namespace eligo {
namespace {

constexpr int kMaxWorkers = 4096;
// More than a worker that reads its stream ever has waiting: a round for each of its slots.
constexpr size_t kMaxWaitingMessages = 16'384;
// How long a dismissed worker gets to read why, and to hang up by itself.
constexpr auto kParting = std::chrono::seconds(2);

using Stream = grpc::ServerReaderWriter<v1::WorkResponse, v1::WorkRequest>;

// Writes to one worker from a thread of its own, so that a slow one holds up nobody else.
class Outbox {
 public:
  Outbox(grpc::ServerContext& context, Stream& stream)
      : context_(context),
        thread_([this, &stream](const std::stop_token& stop) { Drain(stream, stop); }) {}

  void Push(ToWorker envelope) {
    const bool given_up = envelope.message.has_dismiss() && !envelope.message.dismiss().permanent();
    std::unique_lock lock(mutex_);
    if (given_up || waiting_.size() >= kMaxWaitingMessages) return context_.TryCancel();
    waiting_.push_back(std::move(envelope));
    lock.unlock();
    wake_.notify_one();
  }

 private:
  void Drain(Stream& stream, const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (wake_.wait(lock, stop, [this] { return !waiting_.empty(); })) {
      ToWorker envelope = std::move(waiting_.front());
      waiting_.pop_front();
      lock.unlock();
      const bool last = envelope.message.has_dismiss();
      const auto write = [&](const v1::WorkResponse& frame) { return stream.Write(frame); };
      const bool written =
          CatchingLackOfMemory("the coordinator", [&] {
            return absl::StatusOr<bool>(WriteFrames<v1::WorkResponse>(std::move(envelope), write));
          }).value_or(false);
      lock.lock();
      if (last) wake_.wait_for(lock, stop, kParting, [] { return false; });
      if (last || !written) return context_.TryCancel();
    }
  }

  grpc::ServerContext& context_;
  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<ToWorker> waiting_;
  std::jthread thread_;
};

class WorkerService final : public v1::WorkerService::Service {
 public:
  WorkerService(Host& host, StateFolder& state, const std::string& token,
                Gate::PeerCheck check_peer, uint64_t receive_bytes,
                std::function<void(const grpc::Status&)> on_end)
      : host_(host),
        state_(state),
        gate_("worker", token, std::move(check_peer), kMaxWorkers),
        budget_(receive_bytes),
        on_end_(std::move(on_end)) {}

  grpc::Status Work(grpc::ServerContext* context, Stream* stream) override {
    grpc::Status status;
    try {
      status = Serve(context, stream);
    } catch (const std::exception& error) {  // For lack of memory, or of a thread.
      status = {grpc::StatusCode::RESOURCE_EXHAUSTED, error.what()};
    }
    on_end_(status);
    return status;
  }

 private:
  grpc::Status Serve(grpc::ServerContext* context, Stream* stream) {
    const absl::StatusOr<Gate::Pass> pass = gate_.AdmitStream(*context);
    if (!pass.ok()) return ToGrpc(pass.status());
    Outbox outbox(*context, *stream);
    const WorkerId worker =
        host_.Connect([&](ToWorker envelope) { outbox.Push(std::move(envelope)); });
    absl::Status status = absl::ResourceExhaustedError("the coordinator ran out of memory");
    const absl::Cleanup disconnect = [&] {
      host_.Disconnect(worker,
                       status.ok() ? "its connection closed" : std::string(status.message()));
      // Also frees the outbox, should it be writing to a worker that no longer reads.
      context->TryCancel();
    };
    status = Listen(worker, *stream);
    return ToGrpc(status);
  }

  absl::Status Listen(WorkerId worker, Stream& stream) {
    const auto read = [&](v1::WorkRequest& frame) {
      if (!stream.Read(&frame)) return false;
      if (!frame.has_message()) host_.Post(event::WorkerHeard{worker});
      return true;
    };
    while (true) {
      auto envelope = ReadFrames<v1::WorkRequest, v1::WorkerMessage>(budget_, read);
      if (!envelope.ok() || !envelope->has_value()) return envelope.status();
      if (v1::WorkerMessage& message = (*envelope)->message; message.has_printed()) {
        state_.AppendLog(message.job_id(), std::move(*message.mutable_printed()->mutable_text()));
        message.mutable_heartbeat();  // That is all that it is to the coordinator.
        message.clear_job_id();
      }
      // Parts of a message are kept for as long as their job, so they hold nothing unchecked.
      (*envelope)->message.DiscardUnknownFields();
      host_.Post(event::WorkerSaid{worker, **std::move(envelope)});
    }
  }

  Host& host_;
  StateFolder& state_;
  Gate gate_;
  ByteBudget budget_;
  const std::function<void(const grpc::Status&)> on_end_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeWorkerService(Host& host, StateFolder& state,
                                                 const std::string& token,
                                                 Gate::PeerCheck check_peer, uint64_t receive_bytes,
                                                 std::function<void(const grpc::Status&)> on_end) {
  return std::make_unique<WorkerService>(host, state, token, std::move(check_peer), receive_bytes,
                                         std::move(on_end));
}

}  // namespace eligo
