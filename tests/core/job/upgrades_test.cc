#include "core/job/upgrades.h"

#include <google/protobuf/text_format.h>

#include <string>

#include "core/job/resume.h"
#include "schemas/later.pb.h"
#include "tests/core/job/jobs.h"

namespace eligo {
namespace {

later::Job Later(const std::string& text) {
  later::Job job;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &job));
  return job;
}

TEST(StoredJob, GetsTheOldMeaningOfANewFieldAndNotItsDefault) {
  later::Job job = Later("other {}");
  KeepStoredMeaning(job);
  EXPECT_EQ(job.SerializeAsString(),
            Later("masking: MASKING_NONE other {epochs: 1}").SerializeAsString());
  job = Later("masking: MASKING_AUTO");
  KeepStoredMeaning(job);
  EXPECT_EQ(job.masking(), later::MASKING_AUTO);
}

TEST(Resuming, AllowsOnlyWhatTheSchemaMarksUnderAnyAlgorithm) {
  const later::Job before = Later("other {epochs: 2 clip {start: 1}}");
  EXPECT_OK(CheckResumable(before, Later("other {epochs: 2 clip {start: 3}}")));
  EXPECT_THAT(CheckResumable(before, Later("other {epochs: 3 clip {start: 1}}")),
              FailsWith("other.epochs: 2 -> 3"));
  EXPECT_THAT(CheckResumable(before, Later("actor_critic {}")), FailsWith("added: actor_critic"));
}

TEST(StoredJob, KeepsTheTextThatItsHashIsOf) {
  // As c7c3f03 formats it. No field that is added may change this.
  EXPECT_EQ(
      LastingText(ParseStoredJob(
                      "env: {vector: m:f, action_mask: auto}\nstop: {steps: 1}\nactor_critic: {}\n"
                      "normalize: {}",
                      "")
                      .value()),
      R"(name: f
seed: 0
env: {vector: "m:f", timeout_seconds: 600, action_mask: auto}
model: {mlp: {hidden: [64, 64], activation: tanh}, input_variance: 2, log_std: 0}
actor_critic:
  gamma: 0.99
  lambda_actor: 0.9
  lambda_critic: 0.9
  entropy_weight: 0.01
  temperature: 1
  critic_weight: 1
  discount_actor: false
  traces: carried
optimizer:
  kind: adam
  learning_rate: {start: 0.002, end: 0}
  epsilon: 1.0e-05
  beta1: 0.9
  beta2: 0.999
  alpha: 0.99
  max_gradient_norm: 1
rollout: {shards: 1, envs_per_shard: 16, steps: 8}
normalize: {observations: true, rewards: true, actions: false}
stop: {steps: 1}
execution:
  backend: auto
  device: any
  precision: float32
  max_staleness: 0
  aggregation: auto
  reproducible: false
checkpoint: {every_seconds: 10, keep: 3}
)");
}

}  // namespace
}  // namespace eligo
