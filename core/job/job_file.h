// The job file: YAML or JSON, mapped onto JobSpec by reflection (docs/job-file.md).
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/job/limits.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// For a job that does not have just the defaults of `eligo train`, as in a sweep.
struct OtherDefaults {
  // The fields that the job mentions, even as null, and where.
  using Named = std::map<std::string, std::string, std::less<>>;

  // Comes before the usual defaults.
  std::function<void(const Named& named, v1::JobSpec& job)> fill;
  bool words_are_text = false;  // Those that CheckUnambiguous refuses.
};

// Returns the resolved job, with `model.init_from` as typed. Each override is
// "path.to.field=value". Fails with InvalidArgument, saying what, where and what to do; `file_name`
// serves only for that. If it is to go on with the job `resumed`, see InheritSettings.
absl::StatusOr<v1::JobSpec> ParseJob(std::string_view text, std::string_view file_name,
                                     std::span<const std::string> overrides = {},
                                     const v1::JobSpec* resumed = nullptr,
                                     const OtherDefaults& other = {});

// The same for a run's job.yaml, which means what it did in the release that wrote it.
absl::StatusOr<v1::JobSpec> ParseStoredJob(std::string_view text, std::string_view file_name);

// The name that ParseJob would give it. Nothing but `name` and `env` has to be complete.
absl::StatusOr<std::string> ParseJobName(std::string_view text, std::string_view file_name,
                                         std::span<const std::string> overrides);

// YAML that ParseJob reads back as the same job.
std::string FormatJob(const v1::JobSpec& spec);

// The job as `--set` would say it, such as "optimizer.kind" and "adam".
struct Setting {
  std::string path;
  std::string value;
};
std::vector<Setting> ListSettings(const v1::JobSpec& spec);

}  // namespace eligo
