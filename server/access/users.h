// Who may use a server (docs/sharing.md).
#pragma once

#include <climits>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/protocol/job_status.h"

namespace eligo {

struct User {
  static User Administrator() { return {kAdministrator, INT_MAX, true}; }

  // Whether they may change the job, and read its run and its logs.
  bool Controls(const v1::Job& job) const { return admin || job.owner() == name; }

  std::string name;  // Fit for a file's name.
  int max_priority = 0;
  bool admin = false;
};

using UsersByToken = std::map<std::string, User>;

// Reads a users file. An error names the line, and repeats nothing of the file, which has secrets.
absl::StatusOr<UsersByToken> ParseUsers(std::string_view text, const std::string& file_name);

}  // namespace eligo
