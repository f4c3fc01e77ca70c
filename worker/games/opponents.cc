#include "worker/games/opponents.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/base/portable_math.h"
#include "core/base/status_macros.h"
#include "core/job/algorithm.h"

namespace eligo {
namespace {

using Member = v1::OpponentPool::Member;

constexpr int kMostSelves = 8;
constexpr double kMostPoolBytes = 256 << 20;
constexpr int64_t kFirstSpacing = 4;  // Rollouts.

double ExpectedPoints(double lead) {
  return 1 / (1 + portable::Exp(std::clamp(-lead * std::numbers::ln10 / 400, -50.0, 50.0)));
}

// AlphaStar's prioritised fictitious self-play. The floor keeps every result fresh.
double PriorityOf(const Member& member) {
  const double lost = 1 - (member.points() + 1) / (member.games() + 2);
  return lost * lost + 0.01;
}

}  // namespace

Opponents::Opponents(const Game& game, const EnvRange& range)
    : game_(game),
      range_(range),
      rollout_steps_(int64_t{game.table.spec.rollout().shards()} * range.count *
                     game.table.config.steps) {
  state_.set_spacing(kFirstSpacing * rollout_steps_);
  state_.add_members();
  minds_.push_back(PolicyMind::Create(game, range));
}

int Opponents::Capacity(const Game& game) {
  if (!game.self_play) return 0;
  return static_cast<int>(
      std::clamp<double>(kMostPoolBytes / game.table.graph.parameters.bytes(), 1, kMostSelves));
}

absl::Status Opponents::Offer(const Snapshot& snapshot) {
  auto& members = *state_.mutable_members();
  const double kept = 1 - 2.0 * rollout_steps_ / state_.spacing();
  for (Member& member : members) {
    member.set_games(kept * member.games());
    member.set_points(kept * member.points());
  }
  if (!game_.self_play || snapshot.steps - members.rbegin()->steps() < state_.spacing())
    return absl::OkStatus();

  const double rating = Rating();
  Member& member = *members.Add();
  member.set_steps(snapshot.steps);
  member.set_rating(rating);
  member.set_parameters(snapshot.weights.parameters.buffer().bytes());
  member.set_observation_moments(snapshot.weights.normalizer.observations.buffer().bytes());
  ELIGO_RETURN_IF_ERROR(AddMind(member));
  if (members.size() - 1 <= Capacity(game_)) return absl::OkStatus();
  // Every other one goes, but not the newest.
  for (int i = members.size() - 2; i > 0; i -= 2) {
    members.DeleteSubrange(i, 1);
    minds_.erase(minds_.begin() + i);
  }
  state_.set_spacing(2 * state_.spacing());
  return absl::OkStatus();
}

std::optional<int64_t> Opponents::Draw(RandomStream& random) const {
  const auto& members = state_.members();
  double total = 0;
  for (int i = 1; i < members.size(); ++i) total += PriorityOf(members[i]);
  double left = random.Uniform() * total;
  for (int i = 1; i < members.size(); ++i) {
    left -= PriorityOf(members[i]);
    if (left < 0) return members[i].steps();
  }
  return std::nullopt;
}

void Opponents::Count(int64_t opponent, double points) {
  Member& member = *state_.mutable_members(IndexOf(opponent));
  member.set_games(member.games() + 1);
  member.set_points(member.points() + points);
}

// One more game, a draw with the newest member, keeps it finite.
double Opponents::Rating() const {
  const double newest = state_.members().rbegin()->rating();
  double low = newest - 4000;
  double high = newest + 4000;
  for (int i = 0; i < 40; ++i) {
    const double rating = (low + high) / 2;
    double surplus = 0.5 - ExpectedPoints(rating - newest);
    for (const Member& member : state_.members()) {
      surplus += member.points() - member.games() * ExpectedPoints(rating - member.rating());
    }
    if (surplus == 0) return rating;
    (surplus > 0 ? low : high) = rating;
  }
  return low;
}

absl::Status Opponents::Restore(v1::OpponentPool state) {
  const auto& members = state.members();
  const auto is_sound = [](const Member& member) {
    return std::isfinite(member.rating() + member.games()) && member.points() >= 0 &&
           member.points() <= member.games();
  };
  if (members.empty() || members.size() - 1 > Capacity(game_) ||
      members[0].steps() != kRandomPlayer || !std::ranges::is_sorted(members, {}, &Member::steps) ||
      !std::ranges::all_of(members, is_sound) || state.spacing() < state_.spacing() ||
      state.spacing() > INT64_MAX / 2) {
    return absl::DataLossError("its pool of opponents is out of range");
  }
  for (int i = 1; i < members.size(); ++i) {
    if (const absl::Status added = AddMind(members[i]); !added.ok())
      return absl::DataLossError(added.message());
  }
  state_ = std::move(state);
  return absl::OkStatus();
}

int Opponents::IndexOf(int64_t opponent) const {
  const auto& members = state_.members();
  const int later = static_cast<int>(
      std::ranges::upper_bound(members, opponent, {}, &Member::steps) - members.begin());
  // A past self is never replaced by the random player.
  return std::min(std::max(later - 1, opponent == kRandomPlayer ? 0 : 1), members.size() - 1);
}

absl::Status Opponents::AddMind(const Member& member) {
  const JobSetup& table = game_.table;
  const int64_t width = std::ssize(member.observation_moments()) / (2 * sizeof(double));
  Weights weights = {.normalizer = {.returns = Moments(ReturnWidth(table.spec))}};
  ELIGO_ASSIGN_OR_RETURN(
      weights.parameters,
      TensorList::FromBuffer(table.graph.parameters, Buffer::CopyOf(member.parameters())));
  ELIGO_ASSIGN_OR_RETURN(weights.normalizer.observations,
                         Moments::FromBuffer(width, Buffer::CopyOf(member.observation_moments())));
  ELIGO_ASSIGN_OR_RETURN(const std::vector<Weights> parts, game_.Split(weights));
  return minds_.emplace_back(PolicyMind::Create(game_, range_))->SetWeights(parts);
}

}  // namespace eligo
