// Options that must stay out of the files that people pass on (docs/runs.md).
#pragma once

#include <string>
#include <vector>

#include "core/base/files.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// What stands in the place of each.
inline constexpr char kSecretLeftOut[] = "(secret, left out)";

struct Secret {
  std::string path;  // As `--set` takes it.
  std::string value;
};

// Replaces the secrets among the options of a job, and returns them by path. One
// that was left out before is found again.
std::vector<Secret> LeaveOutSecrets(v1::JobSpec& job);

// Of a file that holds the whole job.
inline Readers ReadersOf(v1::JobSpec job) {
  return LeaveOutSecrets(job).empty() ? Readers::kAnyone : Readers::kOwner;
}

}  // namespace eligo
