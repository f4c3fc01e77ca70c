#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "worker/envs/checked_environment.h"

namespace eligo {

// Tries environments. It takes every legal option alike, and continuous actions as an untrained
// policy does.
class RandomPlay {
 public:
  // A hash of each step of each environment, as [envs][steps].
  using Record = std::vector<std::vector<uint32_t>>;

  explicit RandomPlay(std::unique_ptr<CheckedEnvironment> checked);

  // Starts the environments, and takes so many steps, or fewer but at least one once the time is
  // up.
  absl::Status Start(size_t steps, std::chrono::milliseconds time = std::chrono::years(1));
  absl::Status PlayUntil(uint64_t clock, std::chrono::milliseconds time = std::chrono::years(1));
  // Begins the same episodes again, in the same environments, with an empty record. Fails if they
  // begin otherwise.
  absl::Status Rewind();

  Observations current() { return {observations_, masks_}; }

  std::unique_ptr<CheckedEnvironment> environment;
  Record record;
  int episodes = 0;
  size_t first_episode_steps = 0;  // Of the first environment, once that episode has ended.
  std::set<std::pair<uint64_t, int>> idle_steps;  // By clock and environment, over all plays.
  // Those before this clock get other actions than they had.
  uint64_t vary_idle_until = 0;

 private:
  void DrawActions();

  std::string start_;  // The environments' saved state.
  std::vector<float> observations_;
  std::vector<float> last_observations_;
  std::vector<uint8_t> masks_;
  std::vector<double> rewards_;
  std::vector<Ending> endings_;
  std::vector<int32_t> options_;
  std::vector<float> amounts_;
};

}  // namespace eligo
