#include "worker/games/scoring.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/base/vectorize.h"
#include "core/job/wording.h"
#include "worker/games/match.h"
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

void Unheard(const Mind& /*mind*/, const Turns& /*turns*/, std::span<const int> /*rows*/) {}

// A mind with a game of its own, whose roles are its policy's.
class Guest final : public Mind {
 public:
  explicit Guest(Game game) : game_(std::move(game)) {}

  absl::Status Open(const Weights& weights, const EnvRange& range, bool sample) {
    ELIGO_ASSIGN_OR_RETURN(const std::vector<Weights> parts, game_.Split(weights));
    mind_ = PolicyMind::Create(game_, range, /*greedy=*/!sample);
    return mind_->SetWeights(parts);
  }

  absl::StatusOr<Actions> Choose(const Turns& turns, std::span<const int> rows) override {
    return mind_->Choose(turns, rows);
  }

 private:
  const Game game_;
  std::unique_ptr<PolicyMind> mind_;
};

absl::StatusOr<Episodes> PlayGames(const Game& game, Mind& own, Mind* other, const EnvRange& range,
                                   const EvaluationOptions& options) {
  ELIGO_ASSIGN_OR_RETURN(Match match, Match::Create(game, range));
  ELIGO_RETURN_IF_ERROR(match.environment().Start(match.current()));
  const FlushSubnormals flush;
  const int envs = range.count;
  const int seats = std::ssize(game.seats);
  Episodes episodes;
  for (int i = 0; i < options.episodes; ++i) episodes.Add();
  std::vector<int64_t> playing(envs);  // Each copy's episode.
  std::iota(playing.begin(), playing.end(), 0);
  std::vector<std::vector<double>> returns(envs, std::vector<double>(seats));
  const auto seating = [&](int env, int seat) -> Mind& {
    return other == nullptr || seat == playing[env] % seats ? own : *other;
  };
  for (int finished = 0; finished < options.episodes;) {
    if (EndsForLackOfSteps(match.environment().clock() * envs, options, playing, episodes)) break;
    ELIGO_RETURN_IF_ERROR(match.Step(seating, Unheard));
    for (int env = 0; env < envs; ++env) {
      if (playing[env] >= options.episodes) continue;
      v1::Episode& episode = episodes[playing[env]];
      std::vector<double>& sums = returns[env];
      episode.set_length(episode.length() + 1);
      for (int seat = 0; seat < seats; ++seat) sums[seat] += match.reward(env, seat);
      if (!EndsEpisode(match.ending(env))) continue;
      const int seat = static_cast<int>(playing[env] % seats);
      episode.set_total_reward(
          other != nullptr ? sums[seat] : std::accumulate(sums.begin(), sums.end(), 0.0) / seats);
      if (other != nullptr) episode.set_outcome(OutcomeOf(sums, seat));
      episode.set_cut(match.ending(env) == Ending::kTruncated);
      const std::span<const double> metrics = match.environment().unchecked().metrics(env);
      episode.mutable_metrics()->Assign(metrics.begin(), metrics.end());
      std::ranges::fill(sums, 0);
      playing[env] += envs;
      ++finished;
    }
    if (options.watch && !options.watch(finished, match.environment().clock() * envs)) {
      return absl::CancelledError("the evaluation was cancelled");
    }
  }
  return episodes;
}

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

Opponent RandomOpponent() {
  return [](const Game& game, const EnvRange& range) -> absl::StatusOr<std::unique_ptr<Mind>> {
    return PolicyMind::Create(game, range);
  };
}

Opponent PolicyOpponent(Policy policy, bool sample) {
  policy.spec.mutable_execution()->set_backend(v1::BACKEND_AUTO);
  return [policy = std::move(policy), sample](
             const Game& game, const EnvRange& range) -> absl::StatusOr<std::unique_ptr<Mind>> {
    if (!google::protobuf::util::MessageDifferencer::Equals(policy.task.game(),
                                                            game.table.task.game())) {
      return absl::InvalidArgumentError("the opponent was trained on other agents or spaces");
    }
    ELIGO_ASSIGN_OR_RETURN(Game own,
                           Game::Create({.spec = policy.spec, .task = policy.task}, "cpu"));
    if (!std::ranges::equal(own.roles, game.roles, {}, &Game::Role::seats, &Game::Role::seats)) {
      return absl::InvalidArgumentError(
          "the opponent's agents share their policies otherwise; play it as a function");
    }
    auto guest = std::make_unique<Guest>(std::move(own));
    ELIGO_RETURN_IF_ERROR(Annotate(guest->Open(policy.weights, range, sample), "the opponent"));
    return guest;
  };
}

Evaluator::Playing PlayingAgainst(Opponent opponent) {
  return [opponent = std::move(opponent)](
             const JobSetup& table, const Weights& weights, int envs,
             const EvaluationOptions& options) -> absl::StatusOr<Episodes> {
    const EnvRange range = {.seed = options.seed, .count = envs, .plays_for = kEvaluationCopies};
    ELIGO_ASSIGN_OR_RETURN(const Game game, Game::Create(table, "cpu"));
    ELIGO_ASSIGN_OR_RETURN(const std::vector<Weights> parts, game.Split(weights));
    const std::unique_ptr<PolicyMind> own =
        PolicyMind::Create(game, range, /*greedy=*/!options.sample);
    ELIGO_RETURN_IF_ERROR(own->SetWeights(parts));
    std::unique_ptr<Mind> other;
    if (opponent != nullptr) {
      ELIGO_ASSIGN_OR_RETURN(other, opponent(game, range));
    }
    return PlayGames(game, *own, other.get(), range, options);
  };
}

absl::Status FindRivalry(Game& game) {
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
