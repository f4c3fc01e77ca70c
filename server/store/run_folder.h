#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "server/events/events.h"

namespace eligo {

// The checkpoints and policies of one run (docs/runs.md). One thread at a time may load or write,
// and any number may read the files meanwhile.
class RunFolder {
 public:
  explicit RunFolder(std::filesystem::path path) : path_(std::move(path)) {}

  const std::filesystem::path& path() const { return path_; }

  // By update.
  std::map<int64_t, std::filesystem::path> Checkpoints() const;

  // Finds the newest checkpoint that is whole, and sets newer ones aside with a notice. Fails, and
  // changes nothing, if there are checkpoints or policies and no checkpoint is whole. `init` is the
  // job's `model.init_from`.
  absl::StatusOr<StoredJob> Load(v1::JobSpec spec, const std::filesystem::path& init) const;

  // The checkpoint that Load would find. It changes nothing.
  std::optional<Checkpoint> Newest() const;

  // The job of that checkpoint or, before there is one, of job.yaml.
  std::optional<v1::JobSpec> StoredSpec() const;

  // Writes the checkpoint and its policies, and only then removes those past `checkpoint.keep`.
  // Returns the parameters' hash.
  absl::StatusOr<std::string> Write(const Checkpoint& checkpoint) const;

 private:
  absl::Status Publish(const Checkpoint& checkpoint) const;

  std::filesystem::path path_;
};

// The contents of job.yaml, or of a job file elsewhere that takes its files from that run `folder`.
std::string FormatRunJob(v1::JobSpec spec, const std::filesystem::path& folder = {});

}  // namespace eligo
