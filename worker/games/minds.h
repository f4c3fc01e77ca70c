// Whatever chooses the actions of a game's seats.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/envs/teacher.h"
#include "worker/games/game.h"
#include "worker/rollout/distribution.h"

namespace eligo {

// What one role sees in a batch of environments. It has a row for each environment and agent.
struct Turns {
  int role = 0;
  uint64_t clock = 0;
  std::vector<float> observations;  // As the role has them, but raw.
  std::vector<uint8_t> masks;
  std::vector<Moment> moments;  // Whether each is its agent's first in the episode.
};

// Not thread-safe. The game must outlive it.
class Mind {
 public:
  virtual ~Mind() = default;

  // The result has every row, of which only these count. It is valid until the next call.
  virtual absl::StatusOr<Actions> Choose(const Turns& turns, std::span<const int> rows) = 0;
};

// Plays by a job's policies. Until it is given weights, each legal option is as likely as another,
// and each amount is a standard normal draw in the model's units.
class PolicyMind : public Mind {
 public:
  static std::unique_ptr<PolicyMind> Create(const Game& game, const EnvRange& range,
                                            bool greedy = false);

  // Those of Game::Split.
  virtual absl::Status SetWeights(std::span<const Weights> weights) = 0;
  // Holds the noise as training does at that step.
  virtual void HoldNoise(int64_t steps) = 0;

  // What the last call of Choose has drawn.
  virtual const DrawnActions& Recall(int role) = 0;
};

// Asks a user's function about each agent's own observation. The factory is for a task.
absl::StatusOr<std::unique_ptr<Mind>> MakeFunctionMind(
    const Game& game, const EnvRange& range,
    const std::function<TeacherFactory(const v1::Task&)>& factory);

}  // namespace eligo
