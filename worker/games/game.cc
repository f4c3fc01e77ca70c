#include "worker/games/game.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"

namespace eligo {
namespace {

absl::StatusOr<Manifest> JoinManifests(const Game& game, Manifest Graph::* which) {
  std::vector<TensorInfo> tensors;
  for (int i = 0; i < game.described.size(); ++i) {
    for (const TensorInfo& tensor : (game.roles[i].setup.graph.*which).tensors()) {
      tensors.emplace_back(tensor).name = absl::StrCat(game.described[i].name(), "/", tensor.name);
    }
  }
  return Manifest::Create(game.roles[0].setup.graph.parameters.type(), std::move(tensors));
}

}  // namespace

absl::StatusOr<Game> Game::Create(JobSetup table, const std::string& device) {
  Game game = {.table = std::move(table)};
  const v1::JobSpec& spec = game.table.spec;
  const v1::Game& given = game.table.task.game();
  ELIGO_ASSIGN_OR_RETURN(game.described, RolesOf(spec, given));

  std::map<std::string_view, int> by_agent;
  for (size_t mask = 0, choice = 0, amount = 0; const v1::Game::Seat& seat : given.seats()) {
    by_agent[seat.agent()] = std::ssize(game.seats);
    const Widths widths(seat.task());
    game.seats.push_back({widths, game.state_column, mask, choice, amount});
    game.state_column += 2 + widths.observation;
    mask += widths.options;
    choice += widths.choices;
    amount += widths.amounts;
  }
  for (int before = 0; const v1::Role& described : game.described) {
    absl::StatusOr<JobSetup> setup =
        JobSetup::Create(SpecOfRole(spec, described), described.task(), device, {});
    if (!setup.ok()) return Annotate(setup.status(), absl::StrCat("the policy ", described.name()));
    Role role = {.setup = *std::move(setup), .seats_before = before};
    for (const std::string& agent : described.agents()) {
      Seat& seat = game.seats[by_agent[agent]];
      seat.role = std::ssize(game.roles);
      seat.place = std::ssize(role.seats);
      role.seats.push_back(by_agent[agent]);
    }
    before += described.agents_size();
    game.roles.push_back(std::move(role));
  }
  game.table.config = game.roles[0].setup.config;
  ELIGO_ASSIGN_OR_RETURN(game.table.graph.parameters, JoinManifests(game, &Graph::parameters));
  ELIGO_ASSIGN_OR_RETURN(game.table.graph.gradient, JoinManifests(game, &Graph::gradient));
  return game;
}

absl::StatusOr<std::vector<Weights>> Game::Split(const Weights& weights) const {
  std::vector<Weights> parts;
  for (int role = 0; role < described.size(); ++role) {
    absl::StatusOr<Weights> own = WeightsOfRole(weights, described, role);
    if (own.ok()) own = roles[role].setup.Arrange(*std::move(own));
    if (!own.ok())
      return Annotate(own.status(), absl::StrCat("the policy ", described[role].name()));
    parts.push_back(*std::move(own));
  }
  return parts;
}

TensorList Game::Join(const Manifest& manifest, std::span<const TensorList> parts) {
  TensorList joined = TensorList::Uninitialized(manifest);
  WithReal(manifest.type(), [&]<typename Real>(Real) {
    auto next = joined.MutableValues<Real>().begin();
    for (const TensorList& part : parts)
      next = std::ranges::copy(part.buffer().As<Real>(), next).out;
  });
  return joined;
}

Moments Game::Join(double count, std::span<const Moments> parts) {
  std::vector<double> mean;
  std::vector<double> variance;
  for (const Moments& part : parts) {
    mean.insert(mean.end(), part.mean().begin(), part.mean().end());
    variance.insert(variance.end(), part.variance().begin(), part.variance().end());
  }
  return Moments::FromParts(count, mean, variance);
}

}  // namespace eligo
