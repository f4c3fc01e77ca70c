#include "cli/submission.h"

#include "core/base/files.h"
#include "core/base/status_macros.h"

namespace eligo::cli {

absl::StatusOr<v1::Job> SubmitJob(const Client& client, const JobInput& job,
                                  const SubmitOptions& options) {
  absl::StatusOr<v1::Job> submitted = client.SubmitWith(job.spec, options);
  if (!absl::IsFailedPrecondition(submitted.status())) return submitted;
  for (const JobFileKind& kind : FilesOf(job.spec)) {
    ELIGO_RETURN_IF_ERROR(client.Upload(job.files[kind.file].bytes()).status());
  }
  return client.SubmitWith(job.spec, options);
}

bool IsUnreachable(const absl::Status& status) {
  return !IsFileError(status) &&
         (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
          absl::IsCancelled(status) || absl::IsUnauthenticated(status) ||
          absl::IsPermissionDenied(status) || absl::IsUnimplemented(status));
}

}  // namespace eligo::cli
