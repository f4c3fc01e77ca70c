#include "server/training/preparation.h"

#include "absl/strings/str_cat.h"
#include "core/base/lack_of_memory.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/learning/learner.h"

namespace eligo {

std::optional<std::string> TooLarge(const v1::JobSpec& spec, const v1::Blueprint& blueprint,
                                    const Layout& layout, const CoordinatorSettings& settings) {
  // The shards' states stay in memory when there is no room to spool them.
  const double bytes =
      std::max<double>(Footprint::Of(spec, blueprint, layout).coordinator(),
                       1.0 * blueprint.shard_state_bytes() * spec.rollout().shards());
  if (bytes <= settings.memory_bytes) return std::nullopt;
  return absl::StrCat("it needs ", FormatBytes(bytes),
                      " of the coordinator's memory, and the limit is ",
                      FormatBytes(settings.memory_bytes),
                      "; lower rollout.shards, rollout.envs_per_shard or the model's size");
}

Preparation::Preparation(const std::string& job_id, StoredJob job, WorkerId worker,
                         EventContext& context)
    : job_(std::move(job)), worker_(worker) {
  ToWorker envelope;
  *envelope.message.mutable_prepare()->mutable_spec() = job_.spec;
  AttachFiles(FilesOf(job_.spec), job_.files, envelope.attachments);
  request_ = context.Send(worker, job_id, std::move(envelope));
}

std::variant<StoredJob, Setback> Preparation::Finish(const ToCoordinator& answer,
                                                     const EventContext& context) {
  if (answer.message.has_failure()) return Setback::Of(worker_, answer.message.failure());
  absl::StatusOr<Checkpoint> first =
      CatchingLackOfMemory(kCoordinator, [&] { return ReadAnswer(answer, context); });
  if (absl::IsOutOfRange(first.status())) return Setback::OfJob(first.status().message());
  if (!first.ok()) return Setback::Of(worker_, first.status());
  job_.checkpoint = *std::move(first);
  return std::move(job_);
}

// Fails with OutOfRange where the job is at fault, and not the answer.
absl::StatusOr<Checkpoint> Preparation::ReadAnswer(const ToCoordinator& answer,
                                                   const EventContext& context) const {
  if (!answer.message.has_prepared()) return absl::InvalidArgumentError("it is of the wrong kind");
  const v1::JobSpec& spec = job_.spec;
  v1::Blueprint blueprint = answer.message.prepared().blueprint();
  blueprint.set_backend(Printable(blueprint.backend(), 32));
  ELIGO_ASSIGN_OR_RETURN(const Layout layout, Layout::Of(spec, blueprint));
  ELIGO_ASSIGN_OR_RETURN(Weights weights, layout.ReadWeights(answer.attachments));

  if (const auto excess = TooLarge(spec, blueprint, layout, context.settings)) {
    return absl::OutOfRangeError(*excess);
  }
  return Learner::Begin(spec, blueprint, context.workers.at(worker_).platform(), layout,
                        std::move(weights));
}

}  // namespace eligo
