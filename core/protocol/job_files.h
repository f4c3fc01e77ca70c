// The files that a job names, which travel with it. In a job file each is a path. In a job that is
// submitted or stored, it is the SHA-256 of the contents.
#pragma once

#include <array>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/buffer.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

enum JobFile { kCodeFile, kInitFile, kWeightsFile, kDemonstrationsFile, kJobFileCount };

// Their contents. One is empty if the job lacks it, or if it is no longer needed.
using JobFiles = std::array<Buffer, kJobFileCount>;

struct JobFileKind {
  // Empty if the job has no such file.
  std::string NameIn(const v1::JobSpec& spec) const;
  void SetName(std::string name, v1::JobSpec& spec) const;

  JobFile file;
  std::string_view field;
  std::string_view run_name;  // Of its copy in a run folder.
  bool for_shards;            // Each shard needs it, and not only the job's first weights.
  bool is_archive;            // Such a file has a lower limit, and only its owner may read it.
};

// Of those that the job names, or only of those that its shards need.
std::vector<JobFileKind> FilesOf(const v1::JobSpec& spec, bool only_for_shards = false);

// These add the files of those kinds to a message's attachments, and find them at their end.
void AttachFiles(std::span<const JobFileKind> kinds, const JobFiles& files,
                 std::vector<Buffer>& attachments);
JobFiles AttachedFiles(std::span<const JobFileKind> kinds, std::span<const Buffer> attachments);

}  // namespace eligo
