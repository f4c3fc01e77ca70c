// Shorthands for the tests of job files.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/job/job_file.h"
#include "tests/support/status.h"

namespace eligo {

inline constexpr std::string_view kSmallestJob =
    "env: {builtin: CartPole-v1}\n"
    "stop: {steps: 1000}\n";

// The smallest job, with more from its line 3 on.
inline absl::StatusOr<v1::JobSpec> ParseWith(std::string_view more,
                                             const std::vector<std::string>& overrides = {}) {
  return ParseJob(absl::StrCat(kSmallestJob, more), "job.yaml", overrides);
}

inline v1::JobSpec JobWith(std::string_view more, const std::vector<std::string>& overrides = {}) {
  absl::StatusOr<v1::JobSpec> spec = ParseWith(more, overrides);
  EXPECT_OK(spec) << more;
  return std::move(spec).value_or(v1::JobSpec());
}

// The formatted job, or the error. Either compares and prints well.
inline std::string Read(std::string_view text) {
  const absl::StatusOr<v1::JobSpec> spec = ParseJob(text, "job.yaml");
  return spec.ok() ? FormatJob(*spec) : std::string(spec.status().message());
}

}  // namespace eligo
