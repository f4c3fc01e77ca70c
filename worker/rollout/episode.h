#pragma once

#include <cstdint>

namespace eligo {

// A rollout reports as many of its episodes as the mean return looks at.
inline constexpr int kReportedEpisodes = 100;

// One environment's episode so far.
struct EpisodeProgress {
  // Counts a step, and returns the intensity that it had.
  constexpr double Add(double reward, double gamma, double intensity_decay) {
    total_reward += reward;
    discounted_return = gamma * discounted_return + reward;
    ++length;
    const double had = intensity;
    intensity *= intensity_decay;
    return had;
  }

  double total_reward = 0;
  double discounted_return = 0;
  double intensity = 1;
  int64_t length = 0;
};

}  // namespace eligo
