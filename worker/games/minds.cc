#include "worker/games/minds.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/finite.h"
#include "core/base/random.h"
#include "core/base/status_macros.h"
#include "core/job/actions.h"
#include "worker/rollout/player.h"
#include "worker/rollout/standardizer.h"

namespace eligo {
namespace {

// In a game of turns, few of a role's rows act at once.
constexpr int kMostRowsAtOnce = 16;

// Each row has its own random stream, over all of the job's shards.
EnvRange RowsOf(const Game& game, const Game::Role& role, const EnvRange& range) {
  return {.seed = range.seed,
          .first = static_cast<uint32_t>(range.first * game.seats.size()) +
                   range.count * role.seats_before,
          .count = range.count * static_cast<int>(role.seats.size())};
}

template <typename Real>
class RealMind final : public PolicyMind {
 public:
  RealMind(const Game& game, const EnvRange& range, bool greedy) : game_(game) {
    for (const Game::Role& role : game.roles) {
      const JobSetup& setup = role.setup;
      const EnvRange rows = RowsOf(game, role, range);
      const size_t count = rows.count;
      const size_t batch = std::min(rows.count, kMostRowsAtOnce);
      const Widths widths(setup.task);
      parts_.push_back({.batch = batch,
                        .exploration = {.greedy = greedy},
                        .distribution = Distribution<Real>::Create(
                            setup.task, rows, 1, ActionUnitsOf(setup.task, setup.spec.normalize())),
                        .inputs = std::vector<Real>(batch * widths.observation),
                        .outputs = std::vector<Real>(batch * setup.graph.policy_size()),
                        .policy = std::vector<Real>(count * setup.graph.policy_size()),
                        .drawn = {.discrete = std::vector<int32_t>(count * widths.choices),
                                  .continuous = std::vector<double>(count * widths.amounts),
                                  .log_probabilities = std::vector<double>(count)}});
    }
  }

  absl::Status SetWeights(std::span<const Weights> weights) override {
    for (size_t role = 0; role < parts_.size(); ++role) {
      const JobSetup& setup = game_.roles[role].setup;
      Part& part = parts_[role];
      if (part.network == nullptr) {
        const NetworkConfig config = {.envs = static_cast<int>(part.batch),
                                      .device = setup.config.device};
        ELIGO_ASSIGN_OR_RETURN(part.network, setup.backend.MakeNetwork<Real>(setup.graph, config));
      }
      part.standardizer = {weights[role].normalizer.observations, setup.spec.normalize().version()};
      ELIGO_RETURN_IF_ERROR(part.network->SetParameters(weights[role].parameters));
    }
    return absl::OkStatus();
  }

  void HoldNoise(int64_t steps) override {
    for (size_t role = 0; role < parts_.size(); ++role) {
      parts_[role].exploration.held_noise = game_.roles[role].setup.HeldNoise(steps);
    }
  }

  absl::StatusOr<Actions> Choose(const Turns& turns, std::span<const int> rows) override {
    Part& part = parts_[turns.role];
    const size_t width = part.inputs.size() / part.batch;
    const size_t size = part.outputs.size() / part.batch;
    for (size_t first = 0; first < rows.size() && part.network != nullptr; first += part.batch) {
      const size_t count = std::min(part.batch, rows.size() - first);
      for (size_t i = 0; i < count; ++i) {
        part.standardizer.Apply(
            std::span(turns.observations).subspan(rows[first + i] * width, width),
            std::span(part.inputs).subspan(i * width, width));
      }
      ELIGO_RETURN_IF_ERROR(part.network->Act(0, part.inputs, {}, part.outputs));
      if (!AllFinite(std::span<const Real>(part.outputs).first(count * size))) {
        return absl::InvalidArgumentError(absl::StrCat("the policy ",
                                                       game_.described[turns.role].name(), ": ",
                                                       kActorOutput, " is not finite"));
      }
      for (size_t i = 0; i < count; ++i) {
        std::copy_n(&part.outputs[i * size], size, &part.policy[rows[first + i] * size]);
      }
    }
    return part.distribution->Choose({part.exploration, 0, turns.clock}, part.policy, turns.masks);
  }

  const DrawnActions& Recall(int role) override {
    Part& part = parts_[role];
    part.drawn.ClearSums();
    part.distribution->Recall(part.drawn);
    return part.drawn;
  }

 private:
  struct Part {
    size_t batch;
    Exploration exploration;
    std::unique_ptr<Distribution<Real>> distribution;
    std::vector<Real> inputs;  // These two are the network's batch,
    std::vector<Real> outputs;
    std::vector<Real> policy;  // and these have every row.
    DrawnActions drawn;
    Standardizer standardizer;
    std::unique_ptr<Network<Real>> network;
  };

  const Game& game_;
  std::vector<Part> parts_;
};

class FunctionMind final : public Mind {
 public:
  FunctionMind(const Game& game, const EnvRange& range,
               std::vector<std::unique_ptr<Teacher>> players)
      : game_(game), range_(range), players_(std::move(players)) {}

  absl::StatusOr<Actions> Choose(const Turns& turns, std::span<const int> rows) override {
    const size_t count = turns.moments.size();
    const size_t own = game_.seats[game_.roles[turns.role].seats[0]].widths.observation;
    asked_ = {.moments = std::vector(count, Moment::kIdle),
              .observations = std::vector<float>(count * own),
              .masks = turns.masks};
    for (const int row : rows) {
      asked_.moments[row] = turns.moments[row];
      std::copy_n(&turns.observations[row * (turns.observations.size() / count)], own,
                  &asked_.observations[row * own]);
    }
    const uint32_t seed =
        RandomStream(range_.seed, Purpose::kTeacher, turns.role, turns.clock).Bits32();
    ELIGO_RETURN_IF_ERROR(players_[turns.role]->Label(asked_, 0, seed));
    return Actions{asked_.choices, asked_.amounts};
  }

 private:
  const Game& game_;
  const EnvRange range_;
  const std::vector<std::unique_ptr<Teacher>> players_;  // By role.
  Lessons asked_;
};

}  // namespace

std::unique_ptr<PolicyMind> PolicyMind::Create(const Game& game, const EnvRange& range,
                                               bool greedy) {
  return WithReal(game.table.graph.parameters.type(),
                  [&]<typename Real>(Real) -> std::unique_ptr<PolicyMind> {
                    return std::make_unique<RealMind<Real>>(game, range, greedy);
                  });
}

absl::StatusOr<std::unique_ptr<Mind>> MakeFunctionMind(
    const Game& game, const EnvRange& range,
    const std::function<TeacherFactory(const v1::Task&)>& factory) {
  std::vector<std::unique_ptr<Teacher>> players;
  for (const Game::Role& role : game.roles) {
    const v1::Task& task = game.table.task.game().seats(role.seats[0]).task();
    ELIGO_ASSIGN_OR_RETURN(players.emplace_back(),
                           factory(task)(1, RowsOf(game, role, range).count));
  }
  return std::make_unique<FunctionMind>(game, range, std::move(players));
}

}  // namespace eligo
