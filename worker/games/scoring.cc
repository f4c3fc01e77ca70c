#include "worker/games/scoring.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/base/status_macros.h"
#include "core/base/vectorize.h"
#include "worker/games/match.h"

namespace eligo {
namespace {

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

}  // namespace eligo
