#include "cli/job_input.h"

#include <fcntl.h>

#include <filesystem>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/run_names.h"
#include "core/base/files.h"
#include "core/base/sha256.h"
#include "core/base/status_macros.h"
#include "core/formats/code_archive.h"
#include "core/formats/run_files.h"
#include "core/job/earlier_defaults.h"
#include "core/job/job_file.h"
#include "core/job/resume.h"
#include "core/protocol/footprint.h"
#include "core/protocol/job_status.h"
#include "server/store/run_folder.h"
#include "worker/starting/first_weights.h"

namespace eligo::cli {
namespace {

// Its algorithm, its length and its first weights. A job that inherits only this has the defaults
// for all else.
v1::JobSpec OutlineOf(const v1::JobSpec& stored) {
  v1::JobSpec outline;
  *outline.mutable_stop() = stored.stop();
  if (stored.model().has_weights()) outline.mutable_model()->set_weights(stored.model().weights());
  v1::JobSpec::GetReflection()->MutableMessage(
      &outline, v1::JobSpec::descriptor()->FindFieldByNumber(stored.algorithm_case()));
  return outline;
}

// Apart from when they stop, save and evaluate.
bool SameSettings(const v1::JobSpec& stored, v1::JobSpec job) {
  *job.mutable_stop() = stored.stop();
  return CheckResumable(stored, job).ok() && SameSchedules(stored, job);
}

}  // namespace

absl::StatusOr<JobInput> ReadJob(const JobArguments& arguments, std::string* resumed) {
  ELIGO_ASSIGN_OR_RETURN(JobReader reader, JobReader::Open(arguments));
  return resumed != nullptr ? reader.ReadToResume(*resumed) : reader.Read({});
}

absl::StatusOr<JobReader> JobReader::Open(const JobArguments& arguments) {
  JobReader reader;
  reader.arguments_ = arguments;
  ELIGO_ASSIGN_OR_RETURN(File file, arguments.path == "-" ? File::StandardInput()
                                                          : File::Open(arguments.path, O_RDONLY));
  ELIGO_ASSIGN_OR_RETURN(reader.text_, file.ReadToEnd(kMaxJobBytes));
  return reader;
}

absl::StatusOr<JobInput> JobReader::ReadToResume(std::string& run) {
  if (run.empty()) {
    ELIGO_ASSIGN_OR_RETURN(run, FindRun());
  }
  const std::optional<v1::JobSpec> stored = RunFolder(run).StoredSpec();
  return ReadAs({}, stored ? &*stored : nullptr, run);
}

std::vector<std::string> JobReader::OverridesWith(std::span<const std::string> further) const {
  std::vector<std::string> overrides = arguments_.overrides;
  overrides.insert(overrides.end(), further.begin(), further.end());
  return overrides;
}

absl::StatusOr<std::string> JobReader::ReadName(std::span<const std::string> further) const {
  return ParseJobName(text_, label(), OverridesWith(further));
}

// Whether defaults account for all that the job leaves out: those of the run's length and release.
bool JobReader::BeganFromThisJob(const v1::JobSpec& stored, const std::filesystem::path& run) {
  const v1::JobSpec outline = OutlineOf(stored);
  const auto as_then = [&](const OtherDefaults::Named& /*named*/, v1::JobSpec& job) {
    job.mutable_stop()->set_steps(stored.stop().steps());
    if (stored.normalize().version() == 1) FillUnrecordedDefaults(job);
  };
  const auto alike = [&](const OtherDefaults& defaults) {
    const absl::StatusOr<JobInput> job = ReadAs({}, &outline, run, defaults);
    return job.ok() && SameSettings(stored, job->spec);
  };
  return alike({.fill = as_then, .words_are_text = true}) || alike({});
}

absl::StatusOr<std::string> JobReader::FindRun() {
  ELIGO_ASSIGN_OR_RETURN(const std::string name, ReadName({}));
  const std::vector<std::string> folders = RunFolders(name);
  if (folders.empty()) {
    return absl::NotFoundError(absl::StrCat("there is no run runs/", FolderName(name),
                                            "-N to resume; name the run's folder with --out"));
  }
  const auto code_of = [](const v1::JobSpec& spec) { return absl::StrJoin(spec.env().code(), ""); };
  // The runs that it could go on with, each kind newest first.
  std::vector<std::string> same_code;
  std::vector<std::string> other_code;
  std::set<std::string> other_codes;
  std::string same_settings;
  for (const std::string& folder : folders) {
    const std::optional<v1::JobSpec> stored = RunFolder(folder).StoredSpec();
    if (!stored) continue;
    const absl::StatusOr<JobInput> job = ReadAs({}, &*stored, folder);
    if (!job.ok() || !CheckResumable(*stored, job->spec).ok()) continue;
    const bool alike = BeganFromThisJob(*stored, folder);
    if (code_of(*stored) == code_of(job->spec)) {
      if (alike) return folder;
      same_code.push_back(folder);
    } else {
      if (alike && same_settings.empty()) same_settings = folder;
      other_code.push_back(folder);
      other_codes.insert(code_of(*stored));
    }
  }
  if (same_code.size() == 1) return same_code.front();
  if (!same_code.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat("no run has just this job's settings, and it could go on with any of ",
                     absl::StrJoin(same_code, ", "), "; name the run's folder with --out"));
  }
  if (other_code.empty()) return folders.front();  // Whose refusal will say what differs.
  if (other_codes.size() == 1) return same_settings.empty() ? other_code.front() : same_settings;
  return absl::FailedPreconditionError(
      absl::StrCat("no run has this job's code, and it could be an edit of any of ",
                   absl::StrJoin(other_code, ", "), "; name the run's folder with --out"));
}

absl::StatusOr<JobInput> JobReader::ReadAs(std::span<const std::string> further,
                                           const v1::JobSpec* stored,
                                           const std::filesystem::path& run,
                                           const OtherDefaults& defaults) {
  JobInput job = {.label = label()};
  ELIGO_ASSIGN_OR_RETURN(job.typed,
                         ParseJob(text_, job.label, OverridesWith(further), stored, defaults));
  job.spec = job.typed;

  const std::filesystem::path base = std::filesystem::path(arguments_.path).parent_path();
  if (v1::EnvSpec& env = *job.spec.mutable_env(); !env.code().empty()) {
    Content& archive = archives_[{env.code().begin(), env.code().end()}];
    if (archive.sha256.empty()) {
      ELIGO_ASSIGN_OR_RETURN(archive.bytes, TakeCode(env, base, run.empty() ? base : run));
      archive.sha256 = env.code(0);
    }
    env.clear_code();
    env.add_code(archive.sha256);
    job.files[kCodeFile] = archive.bytes;
  }
  for (const JobFileKind& kind : FilesOf(job.spec)) {
    if (kind.file != kCodeFile) ELIGO_RETURN_IF_ERROR(TakeFile(kind, stored, run, job));
  }
  return job;
}

absl::Status JobReader::TakeFile(const JobFileKind& kind, const v1::JobSpec* stored,
                                 const std::filesystem::path& run, JobInput& job) {
  std::filesystem::path path =
      std::filesystem::path(arguments_.path).parent_path() / kind.NameIn(job.spec);
  const std::string began_with = stored != nullptr ? kind.NameIn(*stored) : "";
  // What the run inherits is the file's hash, and the file that it names may have gone since.
  if (std::error_code error; !began_with.empty() && !std::filesystem::exists(path, error)) {
    path = run / kind.run_name;
  }
  Content& content = files_[path];
  if (content.sha256.empty()) {
    std::error_code error;
    const auto file = kind.is_archive && std::filesystem::is_directory(path, error)
                          ? PackCode(path, {"."})
                          : ReadFile(path, kind.is_archive ? kMaxCodeBytes : kMaxPolicyBytes);
    if (!file.ok()) {
      return Annotate(file.status(),
                      absl::StrCat(kind.field, ", which is relative to the job file"));
    }
    content = {Sha256().Add(*file).Finish(), Buffer::CopyOf(*file)};
  }
  if (!began_with.empty() && content.sha256 != began_with) {
    return absl::InvalidArgumentError(
        absl::StrCat(kind.field, ": ", path.string(), " is not the file that ", run.string(),
                     " began with; to go on with that run, leave ", kind.field, " out"));
  }
  kind.SetName(content.sha256, job.spec);
  job.files[kind.file] = content.bytes;
  return absl::OkStatus();
}

absl::StatusOr<Buffer> TakeCode(v1::EnvSpec& env, const std::filesystem::path& base,
                                const std::filesystem::path& run) {
  if (env.code().empty()) return Buffer();
  const bool packed = env.code_size() == 1 && IsSha256(env.code(0));
  const absl::StatusOr<std::string> archive =
      packed ? ReadFile(run / run_files::kCode, kMaxArchiveBytes)
             : PackCode(base, {env.code().begin(), env.code().end()});
  if (!archive.ok()) return Annotate(archive.status(), "env.code");
  if (!packed) {
    env.clear_code();
    env.add_code(Sha256().Add(*archive).Finish());
  }
  return Buffer::CopyOf(*archive);
}

EnvAccess BesideJob(EnvAccess access, const JobArguments& arguments) {
  if (arguments.path == "-") return access;
  std::error_code error;
  access.module_dir = std::filesystem::absolute(arguments.path, error).parent_path();
  return access;
}

std::string DeviceFor(const v1::JobSpec& spec, const std::string& named) {
  const bool gpu = spec.execution().device() == v1::DEVICE_CUDA ||
                   spec.execution().aggregation() == v1::AGGREGATION_NCCL;
  return !named.empty() ? named : gpu ? "cuda:0" : "cpu";
}

absl::StatusOr<v1::Blueprint> CheckRunsHere(const JobInput& job, const WorkerOptions& worker) {
  ELIGO_ASSIGN_OR_RETURN(const std::shared_ptr<const PreparedJob> prepared,
                         worker.prepare(job.spec, job.files, {}));
  ELIGO_RETURN_IF_ERROR(prepared->CheckFlaws());
  ELIGO_RETURN_IF_ERROR(CheckRunsHere(job, prepared->blueprint(), worker).status());
  return prepared->blueprint();
}

absl::StatusOr<int64_t> CheckRunsHere(const JobInput& job, const v1::Blueprint& blueprint,
                                      const WorkerOptions& worker) {
  ELIGO_ASSIGN_OR_RETURN(const Layout layout, Layout::Of(job.spec, blueprint));
  const Footprint footprint = Footprint::Of(job.spec, blueprint, layout);
  const int shards = job.spec.rollout().shards();
  const int64_t needed =
      worker.gpu_memory ? footprint.OnWorker(shards) : footprint.InOneProcess(shards);
  if (needed > worker.memory_bytes) {
    return absl::ResourceExhaustedError(footprint.Shortfall(shards, needed, worker.memory_bytes));
  }
  ELIGO_RETURN_IF_ERROR(CheckInitialWeights(job, blueprint));
  return needed;
}

absl::Status CheckInitialWeights(const JobInput& job, const v1::Blueprint& blueprint) {
  if (!job.spec.model().has_init_from() && !job.spec.model().has_weights()) return absl::OkStatus();
  return FirstWeights(job.spec, blueprint.task(), job.files, job.typed.model().init_from())
      .status();
}

std::vector<std::string> Warnings(const v1::JobSpec& spec, const v1::Blueprint& blueprint,
                                  int threads) {
  std::vector<std::string> warnings(blueprint.warnings().begin(), blueprint.warnings().end());
  const int shards = spec.rollout().shards();
  if (shards < threads) warnings.push_back(IdleThreadsWarning(shards, threads - shards));
  const int staleness = spec.execution().max_staleness();
  if (staleness > 0 && staleness < shards - 1) {
    warnings.push_back(
        absl::StrCat("execution.max_staleness is ", staleness, ", so with ", shards,
                     " shards running at once most gradients are dropped; raise it to ", shards - 1,
                     " or more"));
  }
  return warnings;
}

}  // namespace eligo::cli
