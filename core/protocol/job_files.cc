#include "core/protocol/job_files.h"

#include <utility>

#include "absl/strings/str_join.h"
#include "core/formats/run_files.h"

namespace eligo {

std::string JobFileKind::NameIn(const v1::JobSpec& spec) const {
  if (file == kCodeFile) return absl::StrJoin(spec.env().code(), ", ");
  if (file == kDemonstrationsFile) return std::string(spec.imitation().demonstrations());
  return std::string(file == kInitFile ? spec.model().init_from() : spec.model().weights());
}

void JobFileKind::SetName(std::string name, v1::JobSpec& spec) const {
  if (file == kInitFile) return spec.mutable_model()->set_init_from(std::move(name));
  if (file == kWeightsFile) return spec.mutable_model()->set_weights(std::move(name));
  if (file == kDemonstrationsFile)
    return spec.mutable_imitation()->set_demonstrations(std::move(name));
  spec.mutable_env()->clear_code();
  spec.mutable_env()->add_code(std::move(name));
}

std::vector<JobFileKind> FilesOf(const v1::JobSpec& spec, bool only_for_shards) {
  // The old policy may be the first teacher of the new one.
  const bool teaches = spec.optimizer().critic_first_steps() > 0;
  std::vector<JobFileKind> kinds = {
      {kCodeFile, "env.code", run_files::kCode, true, true},
      {kInitFile, "model.init_from", run_files::kInit, teaches, false},
      {kWeightsFile, "model.weights", run_files::kWeights, false, false},
      {kDemonstrationsFile, "imitation.demonstrations", run_files::kDemonstrations, true, true}};
  std::erase_if(kinds, [&](const JobFileKind& kind) {
    return kind.NameIn(spec).empty() || (only_for_shards && !kind.for_shards);
  });
  return kinds;
}

void AttachFiles(std::span<const JobFileKind> kinds, const JobFiles& files,
                 std::vector<Buffer>& attachments) {
  for (const JobFileKind& kind : kinds) attachments.push_back(files[kind.file]);
}

JobFiles AttachedFiles(std::span<const JobFileKind> kinds, std::span<const Buffer> attachments) {
  JobFiles files;
  if (attachments.size() < kinds.size()) return files;
  for (size_t i = 0; i < kinds.size(); ++i)
    files[kinds[i].file] = attachments.last(kinds.size())[i];
  return files;
}

}  // namespace eligo
