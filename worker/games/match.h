// What training and evaluation of a game have in common: a batch of tables that minds play at.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "worker/games/minds.h"

namespace eligo {

// The numbers are those of v1::Game.
enum class SeatStatus : uint8_t { kWaits, kActs, kTerminated, kTruncated };

// 1 if that seat's return is above the mean of all, -1 if it is below, and otherwise 0.
int OutcomeOf(std::span<const double> returns, int seat);

// Not thread-safe. After an error, only the destructor may be called.
class Match {
 public:
  // The game must outlive it.
  static absl::StatusOr<Match> Create(const Game& game, const EnvRange& range, int stage = 0);

  // The environments must be started or restored into `current` first, once.
  CheckedEnvironment& environment() const { return *environment_; }
  Observations current() { return {observations_, masks_}; }

  using Seating = absl::FunctionRef<Mind&(int env, int seat)>;
  // Hears of each mind's choice, before the next is asked.
  using Listener = absl::FunctionRef<void(const Mind&, const Turns&, std::span<const int> rows)>;

  // Each seat that is to act does so, and every table takes a step.
  absl::Status Step(Seating seating, Listener listener);

  // The rest is about that step. Where it ended an episode, they show that one's last moment.
  Ending ending(int env) const { return endings_[env]; }
  SeatStatus status(int env, int seat) const {
    return static_cast<SeatStatus>(Shown(env)[game_->seats[seat].column]);
  }
  double reward(int env, int seat) const { return Shown(env)[game_->seats[seat].column + 1]; }
  // As the seat's role has it.
  void Observe(int env, int seat, std::span<float> out) const { Observe(Shown(env), seat, out); }

 private:
  Match(const Game& game, std::unique_ptr<CheckedEnvironment> environment);

  const float* Shown(int env) const {
    return &(EndsEpisode(endings_[env]) ? last_observations_
                                        : observations_)[env * widths_.observation];
  }
  void Observe(const float* table, int seat, std::span<float> out) const;
  absl::Status Choose(Turns& turns, Seating seating, Listener listener);

  const Game* game_;
  std::unique_ptr<CheckedEnvironment> environment_;
  Widths widths_;
  int envs_;
  std::vector<Turns> turns_;  // By role.

  // Each has a row for each table.
  std::vector<float> observations_;
  std::vector<float> last_observations_;
  std::vector<uint8_t> masks_;
  std::vector<int32_t> choices_;
  std::vector<float> amounts_;
  std::vector<double> rewards_;
  std::vector<Ending> endings_;
};

}  // namespace eligo
