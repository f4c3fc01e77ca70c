#include "server/coordinator/host.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/lack_of_memory.h"
#include "core/base/steady_time.h"

namespace eligo {
namespace {

constexpr absl::Duration kTickInterval = absl::Milliseconds(200);
constexpr std::string_view kHost = "the coordinator";

}  // namespace

Host::Host(JobStore& store, Options options)
    : store_(store),
      options_(std::move(options)),
      coordinator_(options_.settings),
      disk_loads_(options_.disk_threads),
      disk_(options_.disk_threads),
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
  UseDisk(load.job_id, [this, job_id = load.job_id] {
    return event::JobLoaded{job_id,
                            CatchingLackOfMemory(kHost, [&] { return store_.Load(job_id); })};
  });
}

void Host::CarryOut(effect::WriteCheckpoint& write) {
  UseDisk(write.job_id, [this, job_id = write.job_id, checkpoint = std::move(write.checkpoint)] {
    const auto store = [&] { return store_.WriteCheckpoint(job_id, checkpoint); };
    return event::CheckpointWritten{job_id, CatchingLackOfMemory(kHost, store)};
  });
}

void Host::CarryOut(effect::Record& record) {
  const std::string job_id = record.job.job_id();
  UseDisk(job_id, [this, record = std::move(record)] {
    const auto store = [&] { return store_.Record(record.job, record.events); };
    return event::Recorded{record.job.job_id(), CatchingLackOfMemory(kHost, store)};
  });
}

void Host::CarryOut(effect::Compute& compute) {
  const auto task = [this, compute = std::move(compute)] {
    compute.work();
    Post(event::Computed{compute.job_id, compute.request});
  };
  try {
    computing_.OpenLane()->Post(task);
  } catch (const std::system_error&) {  // No further thread can start.
    disk_.front().Post(task);
  }
}

void Host::UseDisk(const std::string& job_id, absl::AnyInvocable<Event()> work) {
  DiskUse& use = disk_uses_[job_id];
  if (use.tasks++ == 0) use.lane = std::ranges::min_element(disk_loads_) - disk_loads_.begin();
  ++disk_loads_[use.lane];
  disk_[use.lane].Post([this, job_id, work = std::move(work)]() mutable {
    Event answer = std::exchange(work, nullptr)();  // A checkpoint's memory is free from here on.
    const bool recorded = std::holds_alternative<event::Recorded>(answer);
    Post(std::move(answer));
    {
      const std::scoped_lock lock(mutex_);
      DiskUse& ended = disk_uses_.at(job_id);
      --disk_loads_[ended.lane];
      if (--ended.tasks == 0) disk_uses_.erase(job_id);
    }
    if (!recorded) return;
    const std::scoped_lock lock(records_mutex_);
    ++records_;
    recorded_.notify_all();
  });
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

std::map<std::string, OwnerLoad> Host::Owners() const {
  const std::scoped_lock lock(mutex_);
  return coordinator_.Owners();
}

size_t Host::UnfinishedJobsOf(const std::string& owner) const {
  const std::scoped_lock lock(mutex_);
  return coordinator_.UnfinishedJobsOf(owner);
}

absl::Status Host::Halt(absl::Duration patience) {
  Post(event::Halt{});
  const absl::Time deadline = SteadyNow() + patience;
  for (uint64_t version = 0; SteadyNow() < deadline; AwaitRecord(version, kTickInterval)) {
    const std::scoped_lock lock(mutex_);
    if (coordinator_.at_rest()) return absl::OkStatus();
  }
  const std::scoped_lock lock(mutex_);
  std::string text =
      absl::StrCat("not everything was saved within ", absl::FormatDuration(patience),
                   "; these jobs will go on from their last checkpoints:");
  for (const std::string& job_id : coordinator_.ActiveJobs()) {
    const v1::Job job = coordinator_.Status(job_id).value_or(v1::Job());
    absl::StrAppend(&text, "\n  ", job_id, job.has_warning() ? ": " : "", job.warning());
  }
  return coordinator_.at_rest() ? absl::OkStatus() : absl::DataLossError(text);
}

void Host::AwaitRecord(uint64_t& version, absl::Duration timeout) const {
  std::unique_lock lock(records_mutex_);
  recorded_.wait_for(lock, absl::ToChronoNanoseconds(timeout), [&] { return records_ != version; });
  version = records_;
}

}  // namespace eligo
