#include "worker/games/match.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/status_macros.h"
#include "worker/phase_clock.h"

namespace eligo {

int OutcomeOf(std::span<const double> returns, int seat) {
  double lead = 0;
  double size = 0;
  for (const double other : returns) {
    lead += returns[seat] - other;
    size += std::abs(other);
  }
  // Rewards have been rounded to float32.
  return std::abs(lead) <= 1e-6 * size ? 0 : lead > 0 ? 1 : -1;
}

absl::StatusOr<Match> Match::Create(const Game& game, const EnvRange& range, int stage) {
  ELIGO_ASSIGN_OR_RETURN(auto environment, game.table.MakeEnvironments(range, stage));
  return Match(game, std::move(environment));
}

Match::Match(const Game& game, std::unique_ptr<CheckedEnvironment> environment)
    : game_(&game),
      environment_(std::move(environment)),
      widths_(game.table.task),
      envs_(environment_->range().count),
      observations_(envs_ * widths_.observation),
      last_observations_(observations_.size()),
      masks_(envs_ * widths_.mask),
      choices_(envs_ * widths_.choices),
      amounts_(envs_ * widths_.amounts),
      rewards_(envs_),
      endings_(envs_) {
  for (int index = 0; const Game::Role& role : game.roles) {
    const size_t rows = envs_ * role.seats.size();
    const Widths widths(role.setup.task);
    turns_.push_back({.role = index++,
                      .observations = std::vector<float>(rows * widths.observation),
                      .masks = std::vector<uint8_t>(rows * widths.mask, 1),
                      .moments = std::vector(rows, Moment::kFirst)});
  }
}

absl::Status Match::Step(Seating seating, Listener listener) {
  // A seat that does not act leaves no trace in the episode's log.
  std::ranges::fill(choices_, 0);
  std::ranges::fill(amounts_, 0);
  for (Turns& turns : turns_) ELIGO_RETURN_IF_ERROR(Choose(turns, seating, listener));
  PhaseClock::Enter(Phase::kEnvironment);
  ELIGO_RETURN_IF_ERROR(environment_->Step({choices_, amounts_},
                                           {rewards_, endings_, last_observations_, current()}));
  PhaseClock::Enter(Phase::kForward);
  for (Turns& turns : turns_) {
    const std::vector<int>& seats = game_->roles[turns.role].seats;
    for (int row = 0, env = 0; env < envs_; ++env) {
      for (const int seat : seats) {
        if (EndsEpisode(endings_[env]) || status(env, seat) > SeatStatus::kActs)
          turns.moments[row] = Moment::kFirst;
        ++row;
      }
    }
  }
  return absl::OkStatus();
}

absl::Status Match::Choose(Turns& turns, Seating seating, Listener listener) {
  const std::vector<int>& seats = game_->roles[turns.role].seats;
  const int agents = std::ssize(seats);
  const size_t width = turns.observations.size() / turns.moments.size();
  turns.clock = environment_->clock();
  std::vector<std::pair<Mind*, std::vector<int>>> asked;
  for (int row = 0; row < envs_ * agents; ++row) {
    const int env = row / agents;
    const Game::Seat& seat = game_->seats[seats[row % agents]];
    const float* const table = &observations_[env * widths_.observation];
    if (static_cast<SeatStatus>(table[seat.column]) != SeatStatus::kActs) continue;
    Observe(table, seats[row % agents], std::span(turns.observations).subspan(row * width, width));
    if (const size_t options = seat.widths.mask; options > 0) {
      std::copy_n(&masks_[env * widths_.mask + seat.mask], options, &turns.masks[row * options]);
    }
    Mind* const mind = &seating(env, seats[row % agents]);
    auto own = std::ranges::find_if(asked, [&](const auto& each) { return each.first == mind; });
    if (own == asked.end()) own = asked.insert(own, {mind, {}});
    own->second.push_back(row);
  }
  for (const auto& [mind, rows] : asked) {
    ELIGO_ASSIGN_OR_RETURN(const Actions actions, mind->Choose(turns, rows));
    listener(*mind, turns, rows);
    for (const int row : rows) {
      const int env = row / agents;
      const auto& [widths, column, mask, choice, amount, role, place] =
          game_->seats[seats[row % agents]];
      std::ranges::copy(actions.discrete.subspan(row * widths.choices, widths.choices),
                        choices_.data() + env * widths_.choices + choice);
      std::ranges::copy(actions.continuous.subspan(row * widths.amounts, widths.amounts),
                        amounts_.data() + env * widths_.amounts + amount);
      turns.moments[row] = Moment::kLater;
    }
  }
  return absl::OkStatus();
}

void Match::Observe(const float* table, int seat, std::span<float> out) const {
  const Game::Seat& own = game_->seats[seat];
  auto next = std::copy_n(table + own.column + 2, own.widths.observation, out.begin());
  if (const size_t agents = game_->roles[own.role].seats.size(); agents > 1) {
    std::fill_n(next, agents, 0);
    next[own.place] = 1;
    next += agents;
  }
  std::copy(table + game_->state_column, table + widths_.observation, next);
}

}  // namespace eligo
