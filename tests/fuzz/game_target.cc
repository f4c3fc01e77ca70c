#include "tests/fuzz/game_target.h"

#include <google/protobuf/text_format.h>

#include "absl/log/absl_check.h"
#include "core/job/job_file.h"
#include "tests/worker/algorithms/scripted_environment.h"
#include "worker/algorithms/ppo/game_shard.h"
#include "worker/games/match.h"
#include "worker/rollout/saved_shard.h"
#include "worker/starting/first_weights.h"

namespace eligo::fuzz {
namespace {

constexpr std::string_view kJob = R"(
    env: {pettingzoo: scripted}
    model: {mlp: {hidden: [2]}}
    ppo: {minibatches: 1}
    rollout: {shards: 1, envs_per_shard: 2, steps: 3}
    stop: {steps: 1000})";
constexpr int64_t kRolloutSteps = 6;

constexpr std::string_view kSeat = R"(
    observation_shape: 1
    observation_space { box { shape: 1 } dtype: "float32" }
    discrete { sizes: 2 masked: true })";
constexpr size_t kSeatColumns = 3;

// Two rivals, who act or wait at random.
std::shared_ptr<const Game> MakeGame() {
  Script script = {.task = {}};
  script.task.add_observation_shape(2 * kSeatColumns);
  script.task.mutable_discrete()->set_masked(true);
  for (const char* agent : {"north", "south"}) {
    script.task.mutable_discrete()->add_sizes(2);
    v1::Game::Seat& seat = *script.task.mutable_game()->add_seats();
    seat.set_agent(agent);
    ABSL_CHECK(google::protobuf::TextFormat::ParseFromString(kSeat, seat.mutable_task()));
  }
  script.tamper = [](int /*step*/, const Transitions& out) {
    for (size_t i = 0; i < out.last_observations.size(); i += kSeatColumns) {
      out.last_observations[i] = static_cast<float>(SeatStatus::kTruncated);
    }
  };
  const JobSetup table = {.spec = ParseJob(kJob, "job.yaml").value(),
                          .make_environment = Scripted(script),
                          .task = script.task};
  Game game = Game::Create(table, "cpu").value();
  game.rivals = game.self_play = true;
  return std::make_shared<const Game>(std::move(game));
}

const std::shared_ptr<const Game>& TheGame() {
  static const std::shared_ptr<const Game> kGame = MakeGame();
  return kGame;
}

bool Play(Shard& shard, int rollout) {
  static const Weights kWeights =
      FirstWeights(TheGame()->table.spec, TheGame()->table.task, {}).value();
  return shard.Run({kWeights, rollout * kRolloutSteps}).ok();
}

}  // namespace

bool ReadGame(std::string_view input) {
  const JobSetup& table = TheGame()->table;
  const auto environment = table.MakeEnvironments(RangeOf(table, 0)).value();
  const std::vector<EpisodeProgress> episodes(table.config.envs);
  const SectionWriter own = SectionWriter::Copying(kGameSection, std::as_bytes(std::span(input)));
  const auto shard = ppo::StartGameShard(
      TheGame(), 0, SaveShard(table, *environment, episodes, {}, {own}, nullptr).value());
  if (!shard.ok()) return false;
  if (Play(**shard, 20)) {
    ABSL_CHECK_OK(ppo::StartGameShard(TheGame(), 0, (*shard)->Save(nullptr).value()).status());
  }
  return true;
}

std::vector<std::string> GameSeeds() {
  const std::unique_ptr<Shard> shard = ppo::StartGameShard(TheGame(), 0, {}).value();
  for (int rollout = 0; rollout < 10; ++rollout) ABSL_CHECK(Play(*shard, rollout));
  const Buffer saved = shard->Save(nullptr).value();
  return {std::string(DecodeShardState(saved).value().sections.Take(kGameSection).value())};
}

}  // namespace eligo::fuzz
