// The defaults that stored work began with, for when today's are others.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// Gives what the job leaves out, the algorithm too, the values that the release c7c3f03 gave it.
// That release kept no record of which settings a job had chosen.
void FillUnrecordedDefaults(v1::JobSpec& job);

// What a sweep's jobs left out, and what they got for it.
class DefaultsRecord {
 public:
  // Reads what Text wrote.
  static absl::StatusOr<DefaultsRecord> Parse(std::string_view text);
  std::string Text() const;

  void Add(v1::JobSpec given, v1::JobSpec resolved);

  // Whether a job that Parse read would get other defaults today.
  bool outdated() const { return outdated_; }

  // If so, gives the job the defaults that the most similar one with its algorithm got.
  void Fill(v1::JobSpec& job) const;

 private:
  struct Entry {
    v1::JobSpec given;
    v1::JobSpec resolved;
  };

  std::map<std::vector<std::string>, Entry> entries_;  // By the given settings, sorted.
  bool outdated_ = false;
};

}  // namespace eligo
