// Comparing two trials of one job's environment.
#pragma once

#include <algorithm>
#include <string_view>

#include "eligo/v1/round.pb.h"

namespace eligo {

// A worker's reason why its bits may differ. The coordinator knows it by these words.
inline constexpr std::string_view kOtherEpisodes =
    "the environment gives other episodes than when the job began";

// Whether both repeated, and yet they differ in a step that both have reached.
inline bool ShowOtherEpisodes(const v1::Trial& one, const v1::Trial& other) {
  const auto [a, b] = std::ranges::mismatch(one.step_hashes(), other.step_hashes());
  return one.inexact_reason().empty() && other.inexact_reason().empty() &&
         a != one.step_hashes().end() && b != other.step_hashes().end();
}

}  // namespace eligo
