#include "server/coordinator/host.h"

#include "core/base/steady_time.h"

namespace eligo {
namespace {

constexpr absl::Duration kTickInterval = absl::Milliseconds(200);

}  // namespace

Host::Host(JobStore& store, Options options)
    : store_(store),
      options_(std::move(options)),
      coordinator_(options_.settings),
      disk_(options_.disk_threads, /*spin=*/false),
      ticker_([this](const std::stop_token& stop) { Tick(stop); }) {}

Host::~Host() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
}

void Host::Tick(const std::stop_token& stop) {
  const absl::Duration interval = std::min(kTickInterval, options_.settings.worker_timeout / 10);
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any sleeper;
  while (!stop.stop_requested()) {
    Post(event::Tick{});
    sleeper.wait_for(lock, stop, absl::ToChronoNanoseconds(interval), [] { return false; });
  }
}

void Host::Post(Event event) {
  const std::scoped_lock lock(mutex_);
  if (closed_) return;
  const absl::Time now = SteadyNow();
  if (options_.observer != nullptr) options_.observer->Before(event, now);
  std::vector<Effect> effects = coordinator_.Handle(std::move(event), now);
  if (options_.observer != nullptr) options_.observer->After(effects, SteadyNow());
  for (Effect& effect : effects) {
    std::visit([this](auto& what) { CarryOut(what); }, effect);
  }
}

void Host::CarryOut(effect::Send& send) {
  const auto link = links_.find(send.worker);
  if (link != links_.end()) link->second(std::move(send.envelope));
}

void Host::CarryOut(effect::LoadJob& load) {
  disk_.Post(DiskLane(load.job_id),
             [this, job_id = load.job_id] { Post(event::JobLoaded{job_id, store_.Load(job_id)}); });
}

void Host::CarryOut(effect::WriteCheckpoint& write) {
  const int lane = DiskLane(write.job_id);
  disk_.Post(lane, [this, write = std::move(write)] {
    Post(event::CheckpointWritten{write.job_id,
                                  store_.WriteCheckpoint(write.job_id, write.checkpoint)});
  });
}

void Host::CarryOut(effect::Record& record) {
  const int lane = DiskLane(record.job.job_id());
  disk_.Post(lane, [this, record = std::move(record)] {
    Post(event::Recorded{record.job.job_id(), store_.Record(record.job, record.events)});
    const std::scoped_lock lock(records_mutex_);
    ++records_;
    recorded_.notify_all();
  });
}

int Host::DiskLane(const std::string& job_id) const {
  return static_cast<int>(std::hash<std::string>()(job_id) % disk_.lanes());
}

WorkerId Host::Connect(Link link) {
  std::unique_lock lock(mutex_);
  const WorkerId worker = ++last_worker_;
  links_[worker] = std::move(link);
  lock.unlock();
  Post(event::WorkerConnected{worker});
  return worker;
}

void Host::Disconnect(WorkerId worker, std::string reason) {
  Post(event::WorkerLost{worker, std::move(reason)});
  const std::scoped_lock lock(mutex_);
  links_.erase(worker);
}

std::optional<v1::Job> Host::Status(const std::string& job_id) const {
  const std::scoped_lock lock(mutex_);
  return coordinator_.Status(job_id);
}

std::vector<v1::Worker> Host::Workers() const {
  const std::scoped_lock lock(mutex_);
  return coordinator_.Workers();
}

size_t Host::UnfinishedJobs() const {
  const std::scoped_lock lock(mutex_);
  return coordinator_.unfinished_jobs();
}

bool Host::Halt(absl::Duration patience) {
  Post(event::Halt{});
  const absl::Time deadline = SteadyNow() + patience;
  for (uint64_t version = 0; SteadyNow() < deadline; AwaitRecord(version, kTickInterval)) {
    const std::scoped_lock lock(mutex_);
    if (coordinator_.at_rest()) return true;
  }
  return false;
}

void Host::AwaitRecord(uint64_t& version, absl::Duration timeout) const {
  std::unique_lock lock(records_mutex_);
  recorded_.wait_for(lock, absl::ToChronoNanoseconds(timeout), [&] { return records_ != version; });
  version = records_;
}

}  // namespace eligo
