#pragma once

#include <cstdint>
#include <vector>

#include "worker/envs/environment.h"

namespace eligo {

// What a rollout's report takes straight from the environments' steps, whatever the algorithm and
// wherever it computes: the episodes' metrics, and how often each action is at a bound.
class Logbook {
 public:
  explicit Logbook(const v1::Task& task);

  void NoteActions(std::span<const float> amounts);
  void NoteEpisode(std::span<const double> metrics);

  // Adds all since the last call to a report that has its episodes.
  void Report(v1::RolloutReport& report);

 private:
  struct Amount {
    float low;
    float high;
    int64_t clipped = 0;
  };

  std::vector<Amount> amounts_;
  bool noted_actions_ = false;
  std::vector<double> metrics_;  // [episodes, width_]
  size_t width_ = 0;
};

}  // namespace eligo
