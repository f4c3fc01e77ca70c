#include "worker/rollout/evaluate.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/vectorize.h"
#include "core/job/curriculum.h"
#include "core/job/wording.h"
#include "worker/envs/as_trained.h"
#include "worker/rollout/player.h"

namespace eligo {
namespace {

// Episode i is one of environment i mod kEnvs, whichever copy plays it. The model sees a batch of
// at least this size, so that no episode depends on how many there are.
constexpr int kEnvs = kEvaluationCopies;

// Returns the time limit that it has added, or 0.
int64_t Cap(int64_t asked, JobSetup& setup) {
  const int64_t own = setup.task.max_episode_steps();
  const int64_t cap = asked == 0 && own == 0 ? DefaultEpisodeCap(0) : asked;
  if (cap == 0 || (own > 0 && own <= cap)) return 0;
  setup.spec.mutable_env()->set_max_episode_steps(cap);
  setup.task.set_max_episode_steps(cap);
  return cap;
}

template <typename Real>
absl::StatusOr<Episodes> PlayEpisodes(const JobSetup& setup, Weights weights, int64_t steps,
                                      int envs, const EvaluationOptions& options) {
  ELIGO_ASSIGN_OR_RETURN(weights, setup.Arrange(std::move(weights)));
  ELIGO_ASSIGN_OR_RETURN(
      const std::unique_ptr<Player<Real>> player,
      Player<Real>::Create(setup, {.seed = options.seed, .count = envs, .plays_for = kEnvs},
                           {.envs = std::max(envs, kEnvs), .steps = 1}));
  ELIGO_RETURN_IF_ERROR(player->Start());
  ELIGO_RETURN_IF_ERROR(player->SetWeights(weights));

  const FlushSubnormals flush;
  // Only actor-critic has a temperature.
  const double temperature = options.sample && setup.spec.has_actor_critic()
                                 ? setup.Scheduled(setup.spec.actor_critic().temperature(), steps)
                                 : 1;
  Episodes episodes;
  for (int i = 0; i < options.episodes; ++i) episodes.Add();
  std::vector<int64_t> playing(envs);  // Each copy's episode.
  std::iota(playing.begin(), playing.end(), 0);
  for (int finished = 0; finished < options.episodes;) {
    if (EndsForLackOfSteps(player->clock() * envs, options, playing, episodes)) break;
    ELIGO_RETURN_IF_ERROR(player->Play({.temperature = temperature, .greedy = !options.sample}));
    for (int env = 0; env < envs; ++env) {
      if (playing[env] >= options.episodes || player->endings()[env] == Ending::kIdle) continue;
      v1::Episode& episode = episodes[playing[env]];
      episode.set_total_reward(episode.total_reward() + player->rewards()[env]);
      episode.set_length(episode.length() + 1);
      if (player->endings()[env] == Ending::kNone) continue;
      episode.set_cut(player->endings()[env] == Ending::kTruncated);
      const std::span<const double> metrics = player->environment().unchecked().metrics(env);
      episode.mutable_metrics()->Assign(metrics.begin(), metrics.end());
      playing[env] += envs;
      ++finished;
    }
    if (options.watch && !options.watch(finished, player->clock() * envs)) {
      return absl::CancelledError("the evaluation was cancelled");
    }
  }
  return episodes;
}

}  // namespace

bool EndsForLackOfSteps(int64_t steps, const EvaluationOptions& options,
                        std::span<const int64_t> playing, Episodes& episodes) {
  if (playing[0] == 0 || steps + std::ssize(playing) <= options.max_steps) return false;
  const int whole = static_cast<int>(std::ranges::min(playing));
  episodes.DeleteSubrange(whole, episodes.size() - whole);
  return true;
}

absl::StatusOr<Evaluator> Evaluator::Create(v1::JobSpec spec, const v1::Task& trained,
                                            const EnvironmentFactory& make_environment,
                                            Playing game) {
  ELIGO_ASSIGN_OR_RETURN(const TriedEnvironment tried, SurveyEnvironment(spec, make_environment));
  const std::string changed = absl::StrCat("spaces of ", Quoted(NameOf(spec.env())),
                                           " have changed since the policy was trained");
  // Whatever trains the policy, the fastest backend on the CPU plays it.
  spec.mutable_execution()->set_backend(v1::BACKEND_AUTO);
  Evaluator evaluator;
  evaluator.tried_ = tried;
  if (trained.has_game() || tried.task.has_game()) {
    if (game == nullptr ||
        !google::protobuf::util::MessageDifferencer::Equals(trained.game(), tried.task.game())) {
      return absl::InvalidArgumentError("the agents or the " + changed);
    }
    evaluator.setup_ = {.spec = spec, .make_environment = make_environment, .task = tried.task};
    evaluator.game_ = std::move(game);
    return evaluator;
  }
  const absl::StatusOr<Matching> matching = MatchTasks(trained, tried.task);
  if (!matching.ok()) return Annotate(matching.status(), "the " + changed);
  const auto [task, make] = AsTrained(trained, tried.task, *matching, make_environment);
  ELIGO_ASSIGN_OR_RETURN(evaluator.setup_, JobSetup::Create(spec, task, "cpu", make));
  return evaluator;
}

absl::StatusOr<Evaluator> Evaluator::ForTraining(const JobSetup& training, Playing game) {
  v1::JobSpec spec = training.spec;
  LayOver(spec.evaluation().options(), *spec.mutable_env());
  const auto make = [&](const v1::EnvSpec& env, int count) {
    return training.make_environment(env, {.seed = spec.seed(), .count = count});
  };
  ELIGO_ASSIGN_OR_RETURN(const auto beside, make(training.spec.env(), CopiesToTry(spec, 1)));
  absl::StatusOr<Evaluator> evaluator =
      Create(spec, training.task, training.make_environment, std::move(game));
  if (evaluator.ok() && !training.task.has_game() &&
      !(evaluator->setup_.graph.parameters == training.graph.parameters)) {
    evaluator = absl::InvalidArgumentError("its spaces are not those of training");
  }
  if (evaluator.ok() && evaluator->tried_.fixed_size && spec.evaluation().has_envs()) {
    const absl::Status made = make(spec.env(), spec.evaluation().envs()).status();
    if (!made.ok()) return Annotate(made, "evaluation.envs");
  }
  if (evaluator.ok()) return evaluator;
  return Annotate(evaluator.status(),
                  "evaluation needs a further copy of the environment, with evaluation.options");
}

EvaluationOptions Evaluator::OptionsOf(const EvaluationPlan& plan) const {
  const v1::EvaluationSpec& spec = setup_.spec.evaluation();
  return {.episodes = plan.episodes,
          .seed = spec.seed(),
          .sample = spec.sample(),
          .envs = spec.envs(),
          .max_episode_steps = setup_.task.max_episode_steps() > 0 ? 0 : plan.max_episode_steps,
          .max_steps = plan.max_steps};
}

absl::StatusOr<Episodes> Evaluator::Play(const Weights& weights, int64_t steps,
                                         const EvaluationOptions& options) const {
  if (options.episodes < 1) return absl::InvalidArgumentError("play at least one episode");
  JobSetup setup = setup_;
  const int64_t cap = Cap(options.max_episode_steps, setup);
  const int envs = CountCopies(options);
  ELIGO_ASSIGN_OR_RETURN(Episodes episodes,
                         game_ != nullptr
                             ? game_(setup, weights, envs, options)
                             : WithReal(setup.graph.parameters.type(), [&]<typename Real>(Real) {
                                 return PlayEpisodes<Real>(setup, weights, steps, envs, options);
                               }));
  // The environment's own limit cuts nothing short.
  for (v1::Episode& episode : episodes) episode.set_cut(episode.cut() && episode.length() == cap);
  return episodes;
}

absl::StatusOr<v1::Evaluation> Evaluator::Judge(const Weights& weights, int64_t steps,
                                                const EvaluationPlan& plan,
                                                const std::atomic<bool>& dropped) const {
  EvaluationOptions options = OptionsOf(plan);
  int64_t played = 0;
  options.watch = [&](int, int64_t so_far) {
    played = so_far;
    return !dropped;
  };
  const absl::StatusOr<Episodes> episodes = Play(weights, steps, options);
  if (!episodes.ok()) return Annotate(episodes.status(), "evaluation");
  v1::Evaluation evaluation = Summarize(*episodes);
  evaluation.set_steps(played);
  return evaluation;
}

int Evaluator::CountCopies(const EvaluationOptions& options) const {
  const int of_shard = setup_.spec.rollout().envs_per_shard();
  if (tried_.fixed_size) return options.envs > 0 ? options.envs : of_shard;
  // Those of a built-in task cannot tell how many they are. Several that remember would each play
  // the same few first episodes.
  int copies = setup_.spec.env().has_builtin() ? kEnvs
               : options.envs > 0              ? options.envs
               : tried_.remembers              ? 1
                                               : std::min(kEnvs, of_shard);
  copies = std::min(copies, options.episodes);
  const v1::EnvSpec& env = setup_.spec.env();
  if (options.max_steps == kUnlimitedSteps || options.envs > 0 || env.has_builtin() ||
      StepsInLockstep(env)) {
    return copies;
  }
  // No copy is left over in the last turn, and the first turn fits however long it gets.
  const int64_t longest =
      std::max({options.max_episode_steps, setup_.task.max_episode_steps(), int64_t{1}});
  while (copies > 1 && (options.episodes % copies != 0 || copies > options.max_steps / longest)) {
    --copies;
  }
  return copies;
}

v1::Evaluation Evaluator::Summarize(const Episodes& episodes) const {
  const auto mean_of = [&](auto measure) {
    double sum = 0;
    for (const v1::Episode& episode : episodes) sum += std::invoke(measure, episode);
    return sum / episodes.size();
  };
  const double mean = mean_of(&v1::Episode::total_reward);
  const auto [worst, best] = std::ranges::minmax(episodes, {}, &v1::Episode::total_reward);
  v1::Evaluation evaluation;
  evaluation.set_episodes(episodes.size());
  evaluation.set_mean_return(mean);
  evaluation.set_std_return(std::sqrt(mean_of(
      [&](const v1::Episode& episode) { return std::pow(episode.total_reward() - mean, 2); })));
  evaluation.set_min_return(worst.total_reward());
  evaluation.set_max_return(best.total_reward());
  evaluation.set_mean_episode_length(mean_of(&v1::Episode::length));
  evaluation.set_cut_episodes(std::ranges::count(episodes, true, &v1::Episode::cut));
  if (episodes[0].has_outcome()) {
    evaluation.set_wins(std::ranges::count(episodes, 1, &v1::Episode::outcome));
    evaluation.set_draws(std::ranges::count(episodes, 0, &v1::Episode::outcome));
    evaluation.set_losses(std::ranges::count(episodes, -1, &v1::Episode::outcome));
  }
  const Metrics metrics = MeanMetrics(setup_.spec.env(), episodes);
  evaluation.mutable_metrics()->insert(metrics.begin(), metrics.end());
  return evaluation;
}

}  // namespace eligo
