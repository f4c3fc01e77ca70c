// Words about a job's status that the coordinator and its clients share.
#pragma once

#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/base/text.h"
#include "eligo/v1/status.pb.h"

namespace eligo {

// Whether a job in this state is over.
inline bool IsFinal(v1::JobState state) {
  return state == v1::JOB_STATE_SUCCEEDED || state == v1::JOB_STATE_FAILED ||
         state == v1::JOB_STATE_CANCELLED;
}

// As "running".
inline std::string StateName(v1::JobState state) {
  return absl::AsciiStrToLower(absl::StripPrefix(v1::JobState_Name(state), "JOB_STATE_"));
}

// The waiting reason of a job that has its slots.
inline constexpr char kStartingReason[] = "its workers are getting ready";

inline std::string IdleThreadsWarning(int shards, int idle) {
  return absl::StrCat("rollout.shards is ", shards, ", which leaves ", Plural(idle, "thread"),
                      " idle; a shard runs on one thread");
}

}  // namespace eligo
