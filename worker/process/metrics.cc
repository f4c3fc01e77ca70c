#include "worker/process/metrics.h"

#include <mutex>
#include <optional>

#include "core/base/steady_time.h"
#include "core/metrics/job_series.h"
#include "core/metrics/page.h"
#include "worker/phase_clock.h"

namespace eligo {
namespace {

using Clock = PhaseClock::Clock;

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
  // Whom a task is charged to.
  struct Charge {
    std::shared_ptr<PhaseClock::Times> job;
    bool under_way = false;  // The job has its slots already, so an idle one was waiting for this.
  };
  // Of a lane. It is touched only by the lane's tasks.
  using IdleSince = std::optional<Clock::time_point>;

  void Run(IdleSince& idle_since, const Charge& charge, Lane::Task& task) {
    const Clock::time_point start = Clock::now();
    const PhaseClock clock;
    const Charge passed_on = {charge.job, /*under_way=*/true};
    running = &passed_on;
    task();
    running = nullptr;
    PhaseClock::Enter(Phase::kOther);
    const IdleSince before = std::exchange(idle_since, Clock::now());
    if (charge.job == nullptr) return;

    const std::scoped_lock lock(mutex);
    PhaseClock::Times& times = *charge.job;
    for (int phase = 0; phase < kPhases; ++phase) times[phase] += clock.times()[phase];
    if (charge.under_way && before) times[static_cast<int>(Phase::kWaiting)] += start - *before;
  }

  std::mutex mutex;
  bool connected = false;
  JobSeries<PhaseClock::Times> jobs;
  Charge latest;  // Of the last request.
  // Of the task that this thread runs, for the tasks that it posts.
  static inline thread_local const Charge* running = nullptr;
};

class WorkerMetrics::TimedLane final : public Lane {
 public:
  TimedLane(std::shared_ptr<Lane> lane, std::shared_ptr<State> state)
      : lane_(std::move(lane)), state_(std::move(state)) {}

  void Post(Task task) override {
    std::unique_lock lock(state_->mutex);
    State::Charge charge = State::running != nullptr ? *State::running : state_->latest;
    lock.unlock();
    lane_->Post([state = state_, idle_since = idle_since_, charge = std::move(charge),
                 task = std::move(task)]() mutable { state->Run(*idle_since, charge, task); });
  }

 private:
  const std::shared_ptr<Lane> lane_;
  const std::shared_ptr<State> state_;
  const std::shared_ptr<State::IdleSince> idle_since_ = std::make_shared<State::IdleSince>();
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
  state_->latest = {state_->jobs.Find(message.job_id()),
                    message.has_round() || message.has_train() || message.has_save()};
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
  for (const auto& [job_id, times] : state_->jobs.At(SteadyNow())) {
    for (int phase = 0; phase < kPhases; ++phase) {
      page.Counter(kSeconds, {{"job_id", job_id}, {"phase", kPhaseNames[phase]}},
                   std::chrono::duration<double>((*times)[phase]).count());
    }
  }
}

}  // namespace eligo
