// `eligo eval`: how well a policy plays.
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <cmath>
#include <format>
#include <nlohmann/json.hpp>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/commands.h"
#include "cli/job_input.h"
#include "cli/output.h"
#include "cli/progress_display.h"
#include "cli/result_file.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/formats/run_files.h"
#include "core/job/curriculum.h"
#include "core/job/job_file.h"
#include "core/job/secrets.h"
#include "core/job/wording.h"
#include "worker/envs/gymnasium/tutor.h"
#include "worker/envs/kinds/factory.h"
#include "worker/games/scoring.h"
#include "worker/rollout/evaluate.h"

namespace eligo::cli {
namespace {

// The policy's job, with the secrets that its run folder has, if it is in one.
v1::JobSpec WithSecrets(v1::JobSpec spec, const std::filesystem::path& folder) {
  const std::string text = ReadFile(folder / run_files::kJob, kMaxJobBytes).value_or("");
  const v1::JobSpec run = ParseStoredJob(text, run_files::kJob).value_or(v1::JobSpec());
  v1::JobSpec hidden = run;
  LeaveOutSecrets(hidden);
  v1::EnvSpec env = spec.env();
  env.clear_code();
  hidden.mutable_env()->clear_code();
  // Another job's secrets are not for this environment.
  if (!google::protobuf::util::MessageDifferencer::Equals(env, hidden.env())) return spec;
  *spec.mutable_env()->mutable_options() = run.env().options();
  *spec.mutable_curriculum() = run.curriculum();
  if (spec.has_evaluation())
    *spec.mutable_evaluation()->mutable_options() = run.evaluation().options();
  return spec;
}

// As its evaluations in training have it.
v1::JobSpec WithEvaluationOptions(v1::JobSpec spec) {
  spec = AtLastStage(std::move(spec));
  LayOver(spec.evaluation().options(), *spec.mutable_env());
  return spec;
}

absl::Status CheckNoSecretIsLacking(const v1::EnvSpec& env) {
  v1::JobSpec spec;
  *spec.mutable_env() = env;
  for (const Secret& secret : LeaveOutSecrets(spec)) {
    if (secret.value != kSecretLeftOut) continue;
    return absl::FailedPreconditionError(absl::StrCat(
        secret.path, " is a secret, so the policy does not hold it; give it with --set ",
        secret.path, "=…, or play the policy in its run folder"));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::JobSpec> WithOverrides(const v1::JobSpec& spec,
                                          const std::vector<std::string>& overrides) {
  if (overrides.empty()) return spec;
  for (const std::string& assignment : overrides) {
    if (!assignment.starts_with("env.") && !assignment.starts_with("env=")) {
      return absl::InvalidArgumentError(
          absl::StrCat("--set ", Quoted(assignment), ": only `env` can change once it is trained"));
    }
  }
  v1::JobSpec kept;  // Even if all of `env` is replaced.
  kept.mutable_env()->set_action_mask(spec.env().action_mask());
  return ParseJob(FormatJob(spec), "its job", overrides, &kept);
}

// For an environment without a time limit.
int64_t EpisodeCapOf(const Policy& policy) {
  const v1::EvaluationSpec& spec = policy.spec.evaluation();
  return spec.has_max_episode_steps() ? spec.max_episode_steps()
                                      : DefaultEpisodeCap(policy.longest_episode);
}

absl::StatusOr<Opponent> FunctionOpponent(const v1::EnvSpec& env, const EvalArguments& arguments) {
  v1::EnvSpec own;
  own.set_timeout_seconds(env.timeout_seconds());
  if (!arguments.opponent_code.empty()) own.add_code(arguments.opponent_code);
  Surroundings surroundings = {.access = arguments.access};
  ELIGO_ASSIGN_OR_RETURN(surroundings.files[kCodeFile], TakeCode(own, "", ""));
  return [=, name = arguments.opponent](const Game& game, const EnvRange& range) {
    return MakeFunctionMind(game, range, [&](const v1::Task& task) {
      return PythonOpponents(name, own, task, surroundings);
    });
  };
}

// Null if the policy has every seat.
absl::StatusOr<Opponent> OpponentOf(const Policy& policy, const EvalArguments& arguments) {
  const std::string& name = arguments.opponent;
  if (!policy.task.has_game() && !name.empty()) {
    return absl::InvalidArgumentError("it has one agent, and so cannot have an opponent");
  }
  if (name == "random" || (name.empty() && policy.rivals)) return RandomOpponent();
  if (name == "self" || name.empty()) return nullptr;
  if (name.find(':') != name.npos && !std::filesystem::exists(name))
    return FunctionOpponent(policy.spec.env(), arguments);
  const absl::StatusOr<std::string> file = ReadFile(name, kMaxPolicyBytes);
  absl::StatusOr<Policy> other = file.ok() ? ParsePolicy(*file) : file.status();
  if (!other.ok())
    return Annotate(other.status(),
                    "the opponent must be random, self, a policy file or module:function");
  return PolicyOpponent(*std::move(other), arguments.sample);
}

absl::StatusOr<Episodes> Play(const Evaluator& evaluator, const Policy& policy,
                              const EvalArguments& arguments) {
  ProgressDisplay display(/*first_at=*/absl::Now() + absl::Seconds(1));
  const auto watch = [&](int episodes, int64_t steps) {
    if (display.due()) {
      display.Show(
          1.0 * episodes / arguments.episodes,
          absl::StrCat(FormatCount(episodes), " of ", Plural(arguments.episodes, "episode"), ", ",
                       Plural(steps, "step")));
    }
    return true;
  };
  const EvaluationOptions jobs = evaluator.OptionsOf({.max_episode_steps = EpisodeCapOf(policy)});
  return evaluator.Play(
      policy.weights, policy.steps,
      {arguments.episodes, arguments.seed, arguments.sample,
       arguments.envs > 0 ? arguments.envs : jobs.envs,
       arguments.max_episode_steps > 0 ? arguments.max_episode_steps : jobs.max_episode_steps,
       watch});
}

// With a column for each metric that there is a mean of.
std::string EpisodesCsv(const v1::EnvSpec& env, const Episodes& episodes,
                        const v1::Evaluation& summary) {
  std::map<std::string, int> places;
  for (int place = 0; const std::string& key : MetricKeys(env)) {
    if (summary.metrics().contains(key)) places[key] = place;
    ++place;
  }
  std::string csv = "episode,return,length,cut";
  for (const auto& [key, place] : places) absl::StrAppend(&csv, ",", kMetricPrefix, key);
  for (int number = 0; const v1::Episode& episode : episodes) {
    csv += std::format("\n{},{},{},{:d}", number++, episode.total_reward(), episode.length(),
                       episode.cut());
    for (const auto& [key, place] : places) {
      csv += std::isnan(episode.metrics(place)) ? "," : std::format(",{}", episode.metrics(place));
    }
  }
  return csv + "\n";
}

void Advise(const Policy& policy, const v1::Evaluation& score, std::optional<bool> same_code,
            const EvalArguments& arguments) {
  if (score.cut_episodes() > 0 && arguments.max_episode_steps == 0) {
    Say(absl::StrCat("note: episodes were cut off after ", Plural(EpisodeCapOf(policy), "step"),
                     "; --max-episode-steps changes that"));
  }
  const bool other_task = same_code == false || !arguments.overrides.empty() ||
                          !arguments.opponent.empty() ||
                          !policy.spec.evaluation().options().empty();
  if (arguments.sample || !policy.mean_return || other_task) return;
  const double error = score.std_return() / std::sqrt(score.episodes());
  if (*policy.mean_return - score.mean_return() >
      std::max(std::abs(*policy.mean_return) / 4, 3 * error)) {
    Say(absl::StrCat("note: in training it scored ", FormatScore(*policy.mean_return),
                     ", with actions drawn at random; try --sample"));
  }
}

// Nothing if either has no hash, as a built-in task has none.
std::optional<bool> IsSameCode(const Policy& policy, const v1::Trial& trial) {
  if (policy.code_sha256.empty() || trial.code_sha256().empty()) return std::nullopt;
  return policy.code_sha256 == trial.code_sha256();
}

void PrintScore(const v1::Evaluation& score, std::optional<bool> same_code, bool json) {
  if (json) {
    const auto count = [&](int64_t games) { return score.has_wins() ? Json(games) : Json(); };
    return PrintJson({{"episodes", score.episodes()},
                      {"mean_return", score.mean_return()},
                      {"std_return", score.std_return()},
                      {"min_return", score.min_return()},
                      {"max_return", score.max_return()},
                      {"mean_episode_length", score.mean_episode_length()},
                      {"cut_episodes", score.cut_episodes()},
                      {"wins", count(score.wins())},
                      {"draws", count(score.draws())},
                      {"losses", count(score.losses())},
                      {"same_code", same_code ? Json(*same_code) : Json()},
                      {"metrics", Metrics(score.metrics().begin(), score.metrics().end())}});
  }
  Print(absl::StrCat(DescribeScore(score), "\n"));
  if (!score.metrics().empty()) PrintTable(MetricRows(score.metrics()));
}

absl::Status Score(const Policy& policy, const EvalArguments& arguments, bool json) {
  const std::filesystem::path folder = std::filesystem::path(arguments.policy).parent_path();
  ELIGO_ASSIGN_OR_RETURN(
      v1::JobSpec spec,
      WithOverrides(WithEvaluationOptions(WithSecrets(policy.spec, folder)), arguments.overrides));
  ELIGO_RETURN_IF_ERROR(CheckNoSecretIsLacking(spec.env()));
  const absl::StatusOr<Buffer> code = TakeCode(*spec.mutable_env(), "", folder);
  if (!code.ok()) {
    return absl::Status(code.status().code(),
                        absl::StrCat(code.status().message(),
                                     "; name the environment's files with --set 'env.code=[…]'"));
  }
  ELIGO_ASSIGN_OR_RETURN(const Opponent opponent, OpponentOf(policy, arguments));
  ELIGO_ASSIGN_OR_RETURN(const Evaluator evaluator,
                         Evaluator::Create(spec, policy.task, FactoryWith(arguments.access, *code),
                                           PlayingAgainst(opponent)));
  for (const std::string& warning : evaluator.survey().warnings()) Say("note: " + warning);
  const std::optional<bool> same_code = IsSameCode(policy, evaluator.survey());
  if (same_code == false)
    Say("note: the environment's code has changed since the policy was trained");
  ELIGO_ASSIGN_OR_RETURN(const Episodes episodes, Play(evaluator, policy, arguments));
  const v1::Evaluation score = evaluator.Summarize(episodes);
  PrintScore(score, same_code, json);
  Advise(policy, score, same_code, arguments);
  if (arguments.episodes_csv.empty()) return absl::OkStatus();
  return SaveResult(arguments.episodes_csv, ".csv", EpisodesCsv(spec.env(), episodes, score));
}

}  // namespace

int Eval(const EvalArguments& arguments, bool json) {
  KeepOutputForResults();
  if (!arguments.episodes_csv.empty()) {
    const absl::Status usable = CheckResultPath(arguments.episodes_csv, ".csv");
    if (!usable.ok()) return Refuse(usable);
  }
  const absl::StatusOr<std::string> file = ReadFile(arguments.policy, kMaxPolicyBytes);
  if (!file.ok()) return Refuse(file.status());
  const absl::StatusOr<Policy> policy = ParsePolicy(*file);
  const absl::Status scored = policy.ok() ? Score(*policy, arguments, json) : policy.status();
  return scored.ok() ? kDone : Refuse(Annotate(scored, arguments.policy));
}

}  // namespace eligo::cli
