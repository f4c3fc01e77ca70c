#include "core/job/earlier_defaults.h"

#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <iterator>

#include "absl/base/no_destructor.h"
#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "core/base/status_macros.h"
#include "core/job/inherit.h"
#include "core/job/job_file.h"
#include "core/job/model.h"
#include "core/job/resolve.h"
#include "core/job/schema.h"
#include "core/job/upgrades.h"

namespace eligo {
namespace {

// These three never change.
constexpr std::string_view kUnrecordedCommon = R"(
env: {gymnasium: none, timeout_seconds: 600, action_mask: auto}
stop: {steps: 1}
execution: {backend: auto, device: any, precision: float32, max_staleness: 0, aggregation: auto,
            reproducible: false}
checkpoint: {every_seconds: 10, keep: 3}
evaluation: {episodes: 20, sample: false, max_episode_steps: 10000, seed: 1000000})";

constexpr std::string_view kUnrecordedTraceRule = R"(
model: {mlp: {hidden: [64, 64], activation: tanh}, input_variance: 2, log_std: 0}
actor_critic: {gamma: 0.99, lambda_actor: 0.9, lambda_critic: 0.9, entropy_weight: 0.01,
               temperature: 1, critic_weight: 1, discount_actor: false, traces: carried}
optimizer: {kind: adam, learning_rate: {start: 2e-3, end: 0}, epsilon: 1e-5, beta1: 0.9,
            beta2: 0.999, alpha: 0.99, max_gradient_norm: 1}
rollout: {shards: 1, envs_per_shard: 16, steps: 8}
normalize: {observations: true, rewards: true, actions: false})";

constexpr std::string_view kUnrecordedPpo = R"(
model:
  layers:
    shared: [flatten]
    actor: [{linear: {size: 64}}, tanh, {linear: {size: 64}}, tanh]
    critic: [{linear: {size: 64}}, layer_norm, relu, {linear: {size: 64}}, layer_norm, relu]
  input_variance: 0.25
  log_std: -0.5
ppo: {gamma: 0.99, gae_lambda: 0.92, clip: 0.2, epochs: 10, minibatches: 16, entropy_weight: 0,
      critic_weight: 0.5, normalize_advantages: true, recompute_advantages: true,
      bound_weight: 0.1, held_noise: {start: 1, end: 0, steps: 30000}}
optimizer: {kind: adam, learning_rate: {start: 7e-4, end: 0}, epsilon: 1e-5, beta1: 0.9,
            beta2: 0.999, alpha: 0.99, max_gradient_norm: 0.5}
rollout: {shards: 4, envs_per_shard: 4, steps: 256}
normalize: {observations: true, rewards: true, actions: true})";

v1::JobSpec UnrecordedDefaults(std::string_view algorithm) {
  v1::JobSpec job = ParseStoredJob(absl::StrCat(kUnrecordedCommon, algorithm), "").value();
  job.clear_name();
  job.clear_stop();
  job.mutable_env()->clear_gymnasium();
  return job;
}

bool HasOwnModel(const v1::JobSpec& job) {
  return job.model().form_case() != v1::ModelSpec::FORM_NOT_SET;
}

// Without what no default follows from, and what may be large or secret.
v1::JobSpec Abridged(v1::JobSpec job) {
  job.clear_name();
  job.clear_seed();
  job.mutable_env()->clear_options();
  job.mutable_env()->clear_metrics();
  job.mutable_env()->clear_code();
  if (job.has_evaluation()) job.mutable_evaluation()->clear_options();
  job.clear_curriculum();
  return job;
}

std::vector<std::string> SortedSettings(const v1::JobSpec& job) {
  std::vector<std::string> settings;
  for (const auto& [path, value] : ListSettings(job))
    settings.push_back(absl::StrCat(path, "=", value));
  std::ranges::sort(settings);
  return settings;
}

// Leaves in `resolved` what was a default there, and could be one for `job`.
void ClearChoices(const schema::Message& given, const schema::Message& job,
                  schema::Message& resolved) {
  const auto& fields = *given.GetReflection();
  std::vector<const schema::Field*> chosen;
  fields.ListFields(given, &chosen);
  for (const schema::Field* field : chosen) {
    const bool has_parts = !field->is_repeated() && field->message_type() != nullptr;
    const bool in_every_job =
        field->real_containing_oneof() == nullptr && schema::RuleOf(*field).fallback() == "{}";
    if (has_parts && (in_every_job || fields.HasField(job, field))) {
      ClearChoices(fields.GetMessage(given, field), fields.GetMessage(job, field),
                   *fields.MutableMessage(&resolved, field));
    } else {
      fields.ClearField(&resolved, field);
    }
  }
}

}  // namespace

void FillUnrecordedDefaults(v1::JobSpec& job) {
  static const absl::NoDestructor<v1::JobSpec> kTraceRule(UnrecordedDefaults(kUnrecordedTraceRule));
  static const absl::NoDestructor<v1::JobSpec> kPpo(UnrecordedDefaults(kUnrecordedPpo));
  v1::JobSpec defaults = job.has_ppo() ? *kPpo : *kTraceRule;
  if (HasOwnModel(job)) {
    *defaults.mutable_model()->mutable_mlp() = kTraceRule->model().mlp();
    defaults.mutable_model()->set_input_variance(kTraceRule->model().input_variance());
  }
  if (job.has_ppo() && IsRecurrent(job.model())) {
    const v1::RolloutSpec& rollout = (job.rollout().has_envs_per_shard() ? job : *kPpo).rollout();
    defaults.mutable_ppo()->set_minibatches(
        std::min(kPpo->ppo().minibatches(), rollout.envs_per_shard()));
  }
  defaults.mutable_evaluation()->set_every_steps(std::max<int64_t>(1, job.stop().steps() / 20));
  if (!job.has_evaluation()) defaults.clear_evaluation();
  InheritSettings(defaults, {}, job);
}

absl::StatusOr<DefaultsRecord> DefaultsRecord::Parse(std::string_view text) {
  const std::vector<std::string_view> lines = absl::StrSplit(text, '\n', absl::SkipEmpty());
  if (lines.size() % 2 != 0) return absl::DataLossError("it is cut off");
  DefaultsRecord record;
  for (size_t i = 0; i < lines.size(); i += 2) {
    Entry entry;
    ELIGO_RETURN_IF_ERROR(google::protobuf::util::JsonStringToMessage(lines[i], &entry.given));
    ELIGO_RETURN_IF_ERROR(
        google::protobuf::util::JsonStringToMessage(lines[i + 1], &entry.resolved));
    ELIGO_ASSIGN_OR_RETURN(const v1::JobSpec then, ResolveStoredJob(entry.resolved));
    const absl::StatusOr<v1::JobSpec> today = ResolveJob(entry.given);
    record.outdated_ |=
        !today.ok() || !google::protobuf::util::MessageDifferencer::Equals(*today, then);
    record.Add(std::move(entry.given), then);
  }
  return record;
}

std::string DefaultsRecord::Text() const {
  std::string text;
  for (const auto& [settings, entry] : entries_) {
    for (const v1::JobSpec* job : {&entry.given, &entry.resolved}) {
      std::string line;
      ABSL_CHECK_OK(google::protobuf::util::MessageToJsonString(*job, &line));
      absl::StrAppend(&text, line, "\n");
    }
  }
  return text;
}

void DefaultsRecord::Add(v1::JobSpec given, v1::JobSpec resolved) {
  Entry entry = {Abridged(std::move(given)), Abridged(std::move(resolved))};
  std::vector<std::string> settings = SortedSettings(entry.given);
  entries_.emplace(std::move(settings), std::move(entry));
}

void DefaultsRecord::Fill(v1::JobSpec& job) const {
  if (!outdated_) return;
  const std::vector<std::string> own = SortedSettings(Abridged(job));
  const bool names_algorithm = job.algorithm_case() != v1::JobSpec::ALGORITHM_NOT_SET;
  const Entry* nearest = nullptr;
  size_t fewest = SIZE_MAX;
  for (const auto& [settings, entry] : entries_) {
    if ((names_algorithm ? entry.resolved : entry.given).algorithm_case() != job.algorithm_case()) {
      continue;
    }
    std::vector<std::string_view> differences;
    std::ranges::set_symmetric_difference(own, settings, std::back_inserter(differences));
    if (differences.size() >= fewest) continue;
    fewest = differences.size();
    nearest = &entry;
  }
  if (nearest == nullptr) return;
  v1::JobSpec defaults = nearest->resolved;
  ClearChoices(nearest->given, job, defaults);
  if (HasOwnModel(job) != HasOwnModel(nearest->given) ||
      job.model().has_init_from() != nearest->given.model().has_init_from()) {
    defaults.clear_model();
  }
  InheritSettings(defaults, {}, job);
}

}  // namespace eligo
