#include "worker/process/metrics.h"

#include <map>
#include <mutex>

#include "core/base/steady_time.h"
#include "core/metrics/job_series.h"
#include "core/metrics/page.h"
#include "worker/phase_clock.h"

namespace eligo {
namespace {

constexpr Metric kInfo = {"eligo_worker_info", "Always 1. Its labels describe the worker."};
constexpr Metric kConnected = {"eligo_worker_connected", "1 while the coordinator has let it in."};
constexpr Metric kSlots = {"eligo_worker_slots", "Slots that the worker offers."};
constexpr Metric kSeconds = {"eligo_worker_phase_seconds_total", "Time, summed over slots."};
constexpr Metric kGpuUsed = {"eligo_worker_gpu_memory_used_bytes", "In use on the worker's GPU."};
constexpr Metric kGpuSize = {"eligo_worker_gpu_memory_size_bytes", "All of the worker's GPU."};

constexpr std::array<const char*, kPhases> kPhaseNames = {
    "environment", "forward", "backward", "device", "aggregation", "waiting", "other"};

}  // namespace

struct WorkerMetrics::State {
  using Job = std::shared_ptr<PhaseClock::Times>;  // The times of its lanes that are gone.

  // A lane's clock, for as long as the lane or one of its tasks exists.
  class Meter : public PhaseClock {
   public:
    explicit Meter(std::shared_ptr<State> state) : state_(std::move(state)) {
      const std::scoped_lock lock(state_->mutex);
      state_->lanes[this] = state_->latest;
    }
    Meter(const Meter&) = delete;
    ~Meter() {
      const std::scoped_lock lock(state_->mutex);
      if (const Job job = state_->lanes.extract(this).mapped()) AddTo(*job);
    }

   private:
    const std::shared_ptr<State> state_;
  };

  std::mutex mutex;
  bool connected = false;
  JobSeries<PhaseClock::Times> jobs;
  Job latest;  // Of the last request.
  std::map<const PhaseClock*, Job> lanes;
};

class WorkerMetrics::TimedLane final : public Lane {
 public:
  TimedLane(std::shared_ptr<Lane> lane, std::shared_ptr<State> state)
      : lane_(std::move(lane)), meter_(std::make_shared<State::Meter>(std::move(state))) {}

  void Post(Task task) override {
    lane_->Post([meter = meter_, task = std::move(task)]() mutable { meter->Run(task); });
  }

 private:
  const std::shared_ptr<Lane> lane_;
  const std::shared_ptr<State::Meter> meter_;
};

WorkerMetrics::WorkerMetrics(Executor& executor, WorkerOptions options)
    : executor_(executor), options_(std::move(options)), state_(std::make_shared<State>()) {}

std::shared_ptr<Lane> WorkerMetrics::OpenLane() {
  return std::make_shared<TimedLane>(executor_.OpenLane(), state_);
}

void WorkerMetrics::Connected() {
  const std::scoped_lock lock(state_->mutex);
  state_->connected = true;
}

void WorkerMetrics::Disconnected() {
  const std::scoped_lock lock(state_->mutex);
  state_->connected = false;
  state_->jobs.StopAll(SteadyNow());
}

void WorkerMetrics::Received(const ToWorker& envelope) {
  const v1::CoordinatorMessage& message = envelope.message;
  const std::scoped_lock lock(state_->mutex);
  if (message.has_assign()) state_->jobs.Start(message.job_id());
  if (message.has_release()) state_->jobs.Stop(message.job_id(), SteadyNow());
  state_->latest = state_->jobs.Find(message.job_id());
}

void WorkerMetrics::Write(MetricsPage& page) const {
  page.Gauge(kInfo,
             {{"name", options_.name},
              {"build", options_.platform.build()},
              {"device", options_.platform.device()},
              {"instruction_set", options_.platform.instruction_set()}},
             1);
  page.Gauge(kSlots, {}, options_.slots);
  if (options_.gpu_memory) {
    const GpuMemory memory = options_.gpu_memory();
    page.Gauge(kGpuUsed, {}, memory.used_bytes);
    page.Gauge(kGpuSize, {}, memory.total_bytes);
  }
  const std::scoped_lock lock(state_->mutex);
  page.Gauge(kConnected, {}, state_->connected);
  for (const auto& [job_id, job] : state_->jobs.At(SteadyNow())) {
    PhaseClock::Times times = *job;
    for (const auto& [clock, owner] : state_->lanes) {
      if (owner == job) clock->AddTo(times);
    }
    for (int phase = 0; phase < kPhases; ++phase) {
      page.Counter(kSeconds, {{"job_id", job_id}, {"phase", kPhaseNames[phase]}},
                   std::chrono::duration<double>(times[phase]).count());
    }
  }
}

}  // namespace eligo
