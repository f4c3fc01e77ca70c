#include "worker/games/survey.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "worker/games/match.h"
#include "worker/games/minds.h"
#include "worker/model/model_inputs.h"

namespace eligo {
namespace {

constexpr int kTriedGames = 64;
constexpr int64_t kMostTriedSteps = 20'000;
// Of the sum of the rewards' sizes, which have been rounded to float32.
constexpr double kZeroSumSlack = 1e-6;
// Stored runs without `ppo.gamma` depend on these, and on DiscountOf.
constexpr double kUsualDiscount = 0.99;
constexpr double kShortestHorizon = 3;

enum class Sum : uint8_t { kZero, kOther, kNoRewards, kNoEnd };

struct RandomGames {
  Sum sum = Sum::kNoEnd;
  bool rewards_only_ends = true;
  double decisions = 0;  // Of a seat in a game, on average.
};

absl::StatusOr<RandomGames> PlayRandomGames(const Game& game) {
  const EnvRange range;  // Not the job's seed, so that all runs of a game agree.
  ELIGO_ASSIGN_OR_RETURN(
      Match match, Match::Create(game, range, std::max<int>(0, std::ssize(game.table.stages) - 1)));
  ELIGO_RETURN_IF_ERROR(match.environment().Start(match.current()));
  const std::unique_ptr<PolicyMind> random = PolicyMind::Create(game, range);
  RandomGames found;
  int games = 0;
  double decisions = 0;
  double sum = 0;
  double size = 0;
  const auto count = [&](const Mind&, const Turns&, std::span<const int> rows) {
    decisions += 1.0 * rows.size() / game.seats.size();
  };
  for (int64_t step = 0; step < kMostTriedSteps && games < kTriedGames; ++step) {
    ELIGO_RETURN_IF_ERROR(match.Step([&](int, int) -> Mind& { return *random; }, count));
    for (int seat = 0; seat < std::ssize(game.seats); ++seat) {
      sum += match.reward(0, seat);
      size += std::abs(match.reward(0, seat));
    }
    if (!EndsEpisode(match.ending(0))) {
      found.rewards_only_ends &= size == 0;
      continue;
    }
    if (std::abs(sum) > kZeroSumSlack * size) return RandomGames{.sum = Sum::kOther};
    found.sum = size > 0 || found.sum == Sum::kZero ? Sum::kZero : Sum::kNoRewards;
    found.decisions = decisions / ++games;
    sum = size = 0;
  }
  return found;
}

bool HasBoard(const Game& game) {
  return std::ranges::any_of(game.table.task.game().seats(), [](const v1::Game::Seat& seat) {
    return std::ranges::any_of(ObservationArrays(seat.task()), IsBoard);
  });
}

// In a board game, a discount changes nothing about who wins under best play. It only prefers a
// quick win, and keeps the luck of later moves out of a move's advantage.
double DiscountOf(const RandomGames& games) {
  if (games.sum != Sum::kZero || !games.rewards_only_ends) return kUsualDiscount;
  return std::min(kUsualDiscount, 1 - 1 / std::max(games.decisions / 3, kShortestHorizon));
}

}  // namespace

absl::Status SurveyGame(Game& game) {
  const v1::SelfPlay asked = game.table.spec.agents().self_play();
  const v1::PpoSpec& ppo = game.table.spec.ppo();
  game.gamma = ppo.has_gamma() ? ppo.gamma() : kUsualDiscount;
  if (game.seats.size() == 1) {
    if (asked != v1::SELF_PLAY_TRUE) return absl::OkStatus();
    return absl::InvalidArgumentError("agents.self_play is true, but the game has only one agent");
  }
  game.rivals = game.self_play = asked == v1::SELF_PLAY_TRUE;
  const bool fits_discount = !ppo.has_gamma() && HasBoard(game);
  if (game.self_play && !fits_discount) return absl::OkStatus();
  ELIGO_ASSIGN_OR_RETURN(const RandomGames games, PlayRandomGames(game));
  if (fits_discount) game.gamma = DiscountOf(games);
  if (game.self_play) return absl::OkStatus();
  const Sum sum = games.sum;
  game.rivals = sum == Sum::kZero;
  if (asked == v1::SELF_PLAY_FALSE) return absl::OkStatus();
  game.self_play = game.rivals;
  if (sum == Sum::kZero || sum == Sum::kOther) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "agents.self_play: random play does not show whether the game is zero-sum, since ",
      sum == Sum::kNoEnd ? "no episode ended in " + Plural(kMostTriedSteps, "step")
                         : "no episode had a reward",
      "; set it to true if the agents are rivals, or to false"));
}

}  // namespace eligo
