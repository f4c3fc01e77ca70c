#include "server/metrics/job_metrics.h"

#include <algorithm>
#include <array>
#include <optional>

#include "absl/strings/match.h"
#include "server/metrics/gradual_counter.h"

namespace eligo {
namespace {

constexpr Metric kInfo = {"eligo_job_info", "Always 1. Its labels describe the job."};
constexpr Metric kRunning = {"eligo_job_running", "1 while the job runs."};
constexpr Metric kDiverged = {"eligo_job_diverged", "1 if the job failed by overflowing."};
constexpr Metric kProgress = {"eligo_job_progress_ratio", "The job's steps over its stop.steps."};
constexpr Metric kWorkers = {"eligo_job_workers", "Workers that the job runs on."};
constexpr Metric kSlots = {"eligo_job_slots", "Slots that the job runs on."};
constexpr Metric kRecoveries = {"eligo_recoveries_total", "Returns to a checkpoint after a crash."};
constexpr Metric kCheckpointAge = {"eligo_checkpoint_age_seconds",
                                   "Since a running job's last checkpoint, or since it started."};
constexpr Metric kCheckpointInterval = {"eligo_checkpoint_interval_seconds",
                                        "A running job's checkpoint.every_seconds."};

constexpr Metric kSteps = {"eligo_env_steps_total", "Environment steps, repeated ones included."};
constexpr Metric kEpisodes = {"eligo_episodes_total", "Finished episodes, repeated ones included."};
constexpr Metric kUpdates = {"eligo_updates_total", "Updates, repeated ones included."};
constexpr Metric kDropped = {"eligo_dropped_gradients_total", "Gradients too stale to apply."};
constexpr Metric kUpdateDuration = {"eligo_update_duration_seconds",
                                    "From one update to the next."};
constexpr Metric kStaleness = {"eligo_gradient_staleness",
                               "Updates between a gradient's snapshot and its arrival."};
constexpr Metric kAggregation = {"eligo_aggregation_seconds_total",
                                 "The coordinator's time in adding and applying gradients."};
constexpr Metric kBytes = {"eligo_tensor_bytes_total", "Tensors to and from workers, over gRPC."};

constexpr Metric kReturn = {"eligo_episode_return_mean", "Return of the last 100 episodes."};
constexpr Metric kLength = {"eligo_episode_length_mean", "Steps of the last 100 episodes."};
constexpr Metric kTdError = {"eligo_td_error_mean", "Magnitude of the TD error."};
constexpr Metric kEntropy = {"eligo_policy_entropy_mean", "Entropy of the policy, in nats."};
constexpr Metric kGradientNorm = {"eligo_gradient_norm", "Norm of the update, before clipping."};
constexpr Metric kTraceNorm = {"eligo_trace_norm", "Norm of an environment's carried traces."};
constexpr Metric kFigure = {"eligo_figure", "A number of the job's algorithm or environment."};
constexpr Metric kEvaluation = {"eligo_evaluation_return", "Mean return of the last evaluation."};
constexpr Metric kBestEvaluation = {"eligo_best_evaluation_return", "That of the best one."};

constexpr auto kDurationBounds = std::to_array<double>(
    {1e-4, 2.5e-4, 5e-4, 1e-3, 2.5e-3, 5e-3, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60});
constexpr auto kStalenessBounds = std::to_array<double>({0, 1, 2, 4, 8, 16, 64, 256});

// The same value, so many times.
void Observe(double value, int64_t times, std::span<const double> bounds,
             prometheus::Histogram& histogram) {
  std::vector<double> counts(bounds.size() + 1);
  counts[std::ranges::lower_bound(bounds, value) - bounds.begin()] = times;
  histogram.ObserveMultiple(counts, value * times);
}

// An overflow shows first in the update, in the critic or in the actor, and these are their errors.
bool Diverged(const v1::Job& job) {
  constexpr std::array kSigns = {"training diverged", "; lower optimizer.learning_rate",
                                 ": the actor's output"};
  return std::ranges::any_of(
      kSigns, [&](const char* sign) { return absl::StrContains(job.error(), sign); });
}

void WritePoint(const v1::Progress& point, const MetricsPage::Labels& id, MetricsPage& page) {
  if (point.has_mean_return()) {
    page.Gauge(kReturn, id, point.mean_return());
    page.Gauge(kLength, id, point.mean_episode_length());
  }
  page.Gauge(kTdError, id, point.td_error());
  page.Gauge(kEntropy, id, point.entropy());
  page.Gauge(kGradientNorm, id, point.gradient_norm());
  page.Gauge(kTraceNorm, id, point.trace_norm());
  for (const auto& [name, value] : point.figures())
    page.Gauge(kFigure, {id[0], {"figure", name}}, value);
}

}  // namespace

struct JobMetrics::Job {
  using Bounds = prometheus::Histogram::BucketBoundaries;

  bool running() const { return status.state() == v1::JOB_STATE_RUNNING; }

  void WriteStatus(const std::string& job_id, absl::Time now, MetricsPage& page) const {
    const MetricsPage::Labels id = {{"job_id", job_id}};
    page.Gauge(kInfo, {id[0], {"name", status.name()}, {"backend", status.backend()}}, 1);
    page.Gauge(kRunning, id, running());
    page.Gauge(kDiverged, id, Diverged(status));
    page.Gauge(kProgress, id, std::min(1.0, 1.0 * status.steps() / status.stop_steps()));
    page.Gauge(kWorkers, id, running() ? status.workers() : 0);
    page.Gauge(kSlots, id, running() ? status.slots() : 0);
    page.Counter(kRecoveries, id, status.recoveries());
    if (status.has_evaluation_return()) {
      page.Gauge(kEvaluation, id, status.evaluation_return());
      page.Gauge(kBestEvaluation, id, status.best_evaluation_return());
    }
    if (!running()) return;
    page.Gauge(kCheckpointAge, id, absl::ToDoubleSeconds(now - checkpointed));
    if (checkpoint_interval) page.Gauge(kCheckpointInterval, id, *checkpoint_interval);
  }

  void WriteWork(const MetricsPage::Labels& id, absl::Time now, MetricsPage& page) const {
    page.Counter(kSteps, id, steps.At(now));
    page.Counter(kEpisodes, id, episodes.At(now));
    page.Counter(kUpdates, id, updates.At(now));
    page.Counter(kDropped, id, dropped);
    page.Counter(kAggregation, id, absl::ToDoubleSeconds(aggregation));
    page.Histogram(kUpdateDuration, id, duration);
    page.Histogram(kStaleness, id, staleness);
  }

  v1::Job status;  // As last recorded.
  std::optional<v1::Progress> point;
  absl::Time checkpointed;
  std::optional<double> checkpoint_interval;

  GradualCounter steps;
  GradualCounter episodes;
  GradualCounter updates;
  int64_t dropped = 0;
  absl::Duration aggregation;
  absl::Duration since_update;
  absl::Duration since_rollout;
  prometheus::Histogram duration{Bounds(kDurationBounds.begin(), kDurationBounds.end())};
  prometheus::Histogram staleness{Bounds(kStalenessBounds.begin(), kStalenessBounds.end())};
};

void JobMetrics::Before(const Event& event, absl::Time now) {
  const std::scoped_lock lock(mutex_);
  if (const auto* said = std::get_if<event::WorkerSaid>(&event)) {
    for (const Buffer& tensors : said->envelope.attachments) received_bytes_ += tensors.size();
    if (said->envelope.message.has_gradients() || said->envelope.message.has_trained()) {
      aggregating_ = jobs_.Find(said->envelope.message.job_id());
      aggregating_since_ = now;
    }
  } else if (const auto* written = std::get_if<event::CheckpointWritten>(&event)) {
    const std::shared_ptr<Job> job = jobs_.Find(written->job_id);
    if (job != nullptr && written->parameters_sha256.ok()) job->checkpointed = now;
  }
}

void JobMetrics::After(std::span<const Effect> effects, absl::Time now) {
  const std::scoped_lock lock(mutex_);
  if (const auto job = std::exchange(aggregating_, nullptr)) {
    job->aggregation += now - aggregating_since_;
  }
  for (const Effect& effect : effects) {
    if (const auto* send = std::get_if<effect::Send>(&effect)) See(*send);
    if (const auto* learned = std::get_if<effect::Learned>(&effect)) See(*learned, now);
    if (const auto* record = std::get_if<effect::Record>(&effect)) See(*record, now);
  }
}

void JobMetrics::See(const effect::Send& send) {
  for (const Buffer& tensors : send.envelope.attachments) sent_bytes_ += tensors.size();
  const v1::CoordinatorMessage& message = send.envelope.message;
  if (!message.has_assign()) return;
  // A job's first record may wait for the disk, but none of its work comes before this.
  Job& job = jobs_.Start(message.job_id());
  job.checkpoint_interval = message.assign().spec().checkpoint().every_seconds();
}

void JobMetrics::See(const effect::Learned& learned, absl::Time now) {
  const std::shared_ptr<Job> job = jobs_.Find(learned.job_id);
  if (job == nullptr) return;
  job->since_rollout += learned.elapsed;
  if (learned.steps > 0) {
    job->steps.Add(learned.steps, job->since_rollout, now);
    job->episodes.Add(learned.episodes, std::exchange(job->since_rollout, {}), now);
  }
  job->updates.Add(learned.updates, learned.elapsed, now);
  job->dropped += learned.updates == 0 ? 1 : 0;
  job->since_update += learned.elapsed;
  Observe(learned.staleness, std::max<int64_t>(1, learned.updates), kStalenessBounds,
          job->staleness);
  if (learned.updates == 0) return;
  // A worker that applies the updates tells only of their sum.
  Observe(absl::ToDoubleSeconds(std::exchange(job->since_update, {})) / learned.updates,
          learned.updates, kDurationBounds, job->duration);
}

void JobMetrics::See(const effect::Record& record, absl::Time now) {
  const v1::Job& status = record.job;
  const bool running = status.state() == v1::JOB_STATE_RUNNING;
  if (running) jobs_.Start(status.job_id());
  const std::shared_ptr<Job> job = jobs_.Find(status.job_id());
  if (job == nullptr) return;
  if (!job->running()) job->checkpointed = now;
  job->status = status;
  for (const v1::JobEvent& event : record.events) {
    if (event.has_progress()) job->point = event.progress();
  }
  if (!running) jobs_.Stop(status.job_id(), now);
}

void JobMetrics::Write(MetricsPage& page, absl::Time now) {
  const std::scoped_lock lock(mutex_);
  page.Counter(kBytes, {{"direction", "sent"}}, sent_bytes_);
  page.Counter(kBytes, {{"direction", "received"}}, received_bytes_);
  for (const auto& [job_id, job] : jobs_.At(now)) {
    if (job->status.state() == v1::JOB_STATE_UNSPECIFIED) continue;
    const MetricsPage::Labels id = {{"job_id", job_id}};
    job->WriteStatus(job_id, now, page);
    job->WriteWork(id, now, page);
    if (job->point) WritePoint(*job->point, id, page);
  }
}

}  // namespace eligo
