// Words about a job's status that the coordinator and its clients share.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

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

// The owner of the jobs that come with the client token, or to a server without tokens.
inline constexpr char kAdministrator[] = "admin";

// Whether the job is among those that a filter asks for. An empty part of one asks for any.
inline bool Matches(const v1::Job& job, const auto& tags, const auto& states,
                    std::string_view owner) {
  const auto has = [&](const std::string& tag) { return std::ranges::count(job.tags(), tag) > 0; };
  return (owner.empty() || job.owner() == owner) && std::ranges::all_of(tags, has) &&
         (states.empty() || std::ranges::count(states, job.state()) > 0);
}

// The waiting reason of a job that has its slots.
inline constexpr char kStartingReason[] = "its workers are getting ready";

inline std::string IdleThreadsWarning(int shards, int idle) {
  return absl::StrCat("rollout.shards is ", shards, ", which leaves ", Plural(idle, "thread"),
                      " idle; a shard runs on one thread");
}

}  // namespace eligo
