#include "server/store/run_folder.h"

#include <ranges>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/files.h"
#include "core/base/sha256.h"
#include "core/base/spool.h"
#include "core/base/status_macros.h"
#include "core/formats/run_files.h"
#include "core/job/job_file.h"
#include "core/learning/tally.h"
#include "core/tensor/hash.h"
#include "server/store/checkpoint_file.h"
#include "server/store/replay_files.h"

namespace eligo {
namespace {

namespace fs = std::filesystem;

// A checkpoint of format 1 lacks the best policy. The one in that file stays the one to beat.
void AdoptStoredBest(const fs::path& path, Checkpoint& checkpoint) {
  const std::string file = ReadFile(path).value_or("");
  const absl::StatusOr<Policy> policy = ParsePolicy(file);
  absl::StatusOr<Weights> weights =
      ParseInitialWeights(file, checkpoint.layout.parameters, checkpoint.weights.normalizer);
  if (!policy.ok() || !policy->mean_return || !weights.ok()) return;
  checkpoint.best = *std::move(weights);
  v1::Best& best = *checkpoint.header.mutable_tally()->mutable_best();
  best.set_steps(policy->steps);
  best.set_mean_return(*policy->mean_return);
}

}  // namespace

std::map<int64_t, fs::path> RunFolder::Checkpoints() const {
  std::map<int64_t, fs::path> found;
  std::error_code missing;
  for (const fs::path& file : fs::directory_iterator(path_ / run_files::kCheckpoints, missing)) {
    int64_t update = 0;
    if (file.extension() == run_files::kCheckpointExtension &&
        absl::SimpleAtoi(file.stem().string(), &update)) {
      found[update] = file;
    }
  }
  return found;
}

absl::StatusOr<StoredJob> RunFolder::Load(v1::JobSpec spec, const fs::path& init) const {
  StoredJob stored{.spec = std::move(spec)};
  std::vector<fs::path> damaged;
  const std::map<int64_t, fs::path> checkpoints = Checkpoints();
  for (const auto& [update, path] : checkpoints | std::views::reverse) {
    ELIGO_ASSIGN_OR_RETURN(const Buffer file, Spool().Read(path));
    absl::StatusOr<Checkpoint> checkpoint = ParseCheckpoint(file.bytes());
    if (checkpoint.ok()) {
      const absl::Status read = ReadReplay(path.parent_path(), checkpoint->replay);
      if (!read.ok()) checkpoint = read;
    }
    if (checkpoint.ok()) {
      stored.checkpoint = *std::move(checkpoint);
      const v1::CheckpointHeader& header = stored.checkpoint->header;
      if (header.coordinator_build().empty() && !header.tally().has_best()) {
        AdoptStoredBest(path_ / run_files::kBest, *stored.checkpoint);
      }
      stored.parameters_sha256 = HashTensors(stored.checkpoint->weights.parameters);
      for (std::string& notice : stored.notices) {
        absl::StrAppend(&notice, "; falling back to the one of update ", update);
      }
      break;
    }
    const std::string name = absl::StrCat("checkpoint ", path.filename().string());
    if (!absl::IsDataLoss(checkpoint.status())) return Annotate(checkpoint.status(), name);
    stored.notices.push_back(absl::StrCat(name, " is damaged: ", checkpoint.status().message()));
    damaged.push_back(path);
  }
  if (!stored.checkpoint && !damaged.empty()) {
    return absl::DataLossError(
        absl::StrCat("no checkpoint is whole: ", absl::StrJoin(stored.notices, "; ")));
  }
  std::error_code ignored;
  for (const char* name : {run_files::kPolicy, run_files::kBest}) {
    if (stored.checkpoint || !fs::exists(path_ / name, ignored)) continue;
    return absl::FailedPreconditionError(
        absl::StrCat(path_.string(),
                     " has a policy and no checkpoint, so going on would overwrite it; start a "
                     "new run from ",
                     (path_ / name).string(), " with model.init_from"));
  }
  if (stored.checkpoint &&
      stored.spec.stop().steps() > stored.checkpoint->header.spec().stop().steps()) {
    ELIGO_RETURN_IF_ERROR(CheckRoomForReplay(path_, stored.spec, *stored.checkpoint));
  }
  for (const fs::path& path : damaged) fs::rename(path, path.string() + ".damaged", ignored);
  AtomicFile::RemoveLeftovers(path_);
  AtomicFile::RemoveLeftovers(path_ / run_files::kCheckpoints);
  for (const JobFileKind& kind : FilesOf(stored.spec, stored.checkpoint.has_value())) {
    ELIGO_ASSIGN_OR_RETURN(const std::string contents,
                           ReadFile(kind.file == kInitFile ? init : path_ / kind.run_name));
    stored.files[kind.file] = Buffer::CopyOf(contents);
  }
  return stored;
}

std::optional<Checkpoint> RunFolder::Newest() const {
  const std::map<int64_t, fs::path> checkpoints = Checkpoints();
  for (const auto& [update, path] : checkpoints | std::views::reverse) {
    absl::StatusOr<Checkpoint> checkpoint = ReadCheckpointFile(path);
    if (checkpoint.ok()) return *std::move(checkpoint);
  }
  return std::nullopt;
}

std::optional<v1::JobSpec> RunFolder::StoredSpec() const {
  if (const std::optional<Checkpoint> checkpoint = Newest()) return checkpoint->header.spec();
  const auto read = [&](std::string_view name) { return ReadFile(path_ / name).value_or(""); };
  absl::StatusOr<v1::JobSpec> spec = ParseStoredJob(read(run_files::kJob), run_files::kJob);
  if (!spec.ok()) return std::nullopt;
  for (const JobFileKind& kind : FilesOf(*spec)) {
    kind.SetName(Sha256().Add(read(kind.run_name)).Finish(), *spec);
  }
  return *std::move(spec);
}

absl::StatusOr<std::string> RunFolder::Write(const Checkpoint& checkpoint) const {
  const fs::path folder = path_ / run_files::kCheckpoints;
  const int64_t update = checkpoint.header.tally().updates();
  ELIGO_RETURN_IF_ERROR(MakeFolder(folder));
  if (update == 0) {
    ELIGO_RETURN_IF_ERROR(CheckRoomForReplay(folder, checkpoint.header.spec(), checkpoint));
  }
  ELIGO_RETURN_IF_ERROR(WriteReplayPiece(folder, checkpoint));
  ELIGO_RETURN_IF_ERROR(
      WriteCheckpointFile(folder / run_files::CheckpointName(update), checkpoint));
  ELIGO_RETURN_IF_ERROR(Publish(checkpoint));

  const std::map<int64_t, fs::path> all = Checkpoints();
  std::error_code ignored;
  for (const auto& [old, path] :
       all | std::views::reverse | std::views::drop(checkpoint.header.spec().checkpoint().keep())) {
    if (old < update) fs::remove(path, ignored);
  }
  if (const auto kept = Checkpoints();
      KeepsReplay(checkpoint.header.blueprint()) && !kept.empty()) {
    const absl::StatusOr<Checkpoint> oldest = ReadCheckpointFile(kept.begin()->second);
    if (oldest.ok()) RemoveReplayBefore(folder, *oldest);
  }
  return HashTensors(checkpoint.weights.parameters);
}

absl::Status RunFolder::Publish(const Checkpoint& checkpoint) const {
  const v1::CheckpointHeader& header = checkpoint.header;
  const v1::Tally& tally = header.tally();
  Policy policy{.spec = header.spec(),
                .task = header.blueprint().task(),
                .weights = checkpoint.weights,
                .steps = tally.steps(),
                .mean_return = MeanReturn(tally),
                .code_sha256 = header.blueprint().trial().code_sha256(),
                .longest_episode = tally.longest_episode(),
                .rivals = header.blueprint().rivals(),
                .observations_look_batched = header.blueprint().trial().observations_look_batched(),
                .onnx_outline = header.blueprint().onnx_outline(),
                .onnx_sampling_outline = header.blueprint().onnx_sampling_outline(),
                .roles = header.blueprint().roles()};
  ELIGO_RETURN_IF_ERROR(WritePolicy(path_ / run_files::kPolicy, policy));
  if (tally.has_best()) {
    const v1::Best& best = tally.best();
    policy.weights = checkpoint.best;
    policy.steps = best.steps();
    policy.mean_return = best.has_mean_return() ? std::optional(best.mean_return()) : std::nullopt;
    if (best.has_evaluation_return()) policy.evaluation_return = best.evaluation_return();
  }
  return WritePolicy(path_ / run_files::kBest, policy);
}

std::string FormatRunJob(v1::JobSpec spec, const fs::path& folder) {
  for (const JobFileKind& kind : FilesOf(spec)) kind.SetName(folder / kind.run_name, spec);
  return FormatJob(spec);
}

}  // namespace eligo
