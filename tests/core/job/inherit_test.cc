// What a job leaves out when it resumes a run.
#include <string>
#include <vector>

#include "core/job/resume.h"
#include "tests/core/job/jobs.h"

namespace eligo {
namespace {

// No setting here has its default.
v1::JobSpec Tuned() {
  return ParseJob(R"(
name: tuned
seed: 5
env:
  factory: m:f
  options: {size: 3, map: {a: 1, b: 2}}
  metrics: {cost: sum, wins: last}
  action_mask: info
  seed_once: true
model: {layers: {shared: [flatten], actor: [{linear: {size: 8, bias: false}, frozen: true}]}}
ppo: {gamma: 0.5}
optimizer: {learning_rate: {start: 0.1, end: 0.01}, critic_learning_rate: 0.2}
evaluation: {episodes: 7}
checkpoint: {every_updates: 9}
stop: {steps: 2000}
)",
                  "")
      .value();
}

v1::JobSpec Resumed(std::string_view text, const std::vector<std::string>& overrides = {},
                    const v1::JobSpec& stored = Tuned()) {
  absl::StatusOr<v1::JobSpec> job = ParseJob(text, "job.yaml", overrides, &stored);
  EXPECT_OK(job) << text;
  return std::move(job).value_or(v1::JobSpec());
}

TEST(ResumedJob, KeepsWhateverItLeavesOutAtAnyDepth) {
  for (const char* text : {
           "env: {factory: m:f}",
           "ppo: {}\noptimizer:\nevaluation: {}\nstop: {}",
           "env: {options: {map: {b: 2}}, metrics: {cost: sum}}",
           "model: {layers: {actor: [{linear: {size: 8}}]}}",
       }) {
    EXPECT_EQ(FormatJob(Resumed(text)), FormatJob(Tuned())) << text;
  }
  EXPECT_EQ(FormatJob(Resumed("{}", {"ppo={}", "env={}", "env.options.size=3"})),
            FormatJob(Tuned()));
}

TEST(ResumedJob, LosesTheOptionalKeysOfStopAndItsCode) {
  const v1::JobSpec stored = Resumed(
      "{}",
      {"env.code=[m.py]", "stop={mean_return: 1, seconds: 2, evaluation_return: 3, patience: 4}"});
  ASSERT_EQ(stored.stop().patience(), 4);
  EXPECT_EQ(FormatJob(Resumed("{}", {}, stored)), FormatJob(Tuned()));
  EXPECT_EQ(FormatJob(Resumed("env: {factory: m:f}\nstop: {steps: 2000}", {}, stored)),
            FormatJob(Tuned()));
}

TEST(ResumedJob, NeverHasWhatItSaysOverruled) {
  for (const char* text : {
           "actor_critic: {}",
           "seed: 0",
           "env: {seed_once: false}",
           "env: {options: {}}",
           "env: {options: {map: {a: 2}}}",
           "model: {mlp: {}}",
           "model: {layers: {shared: []}}",
           "model: {layers: {actor: [{linear: {size: 8}, frozen: false}]}}",
       }) {
    EXPECT_THAT(CheckResumable(Tuned(), Resumed(text)), FailsWith("may change")) << text;
  }
}

TEST(ResumedJob, HasAFieldRemovedByNull) {
  const v1::JobSpec job =
      Resumed("checkpoint: {every_updates: null}",
              {"optimizer.critic_learning_rate=null", "optimizer.learning_rate=null"});
  EXPECT_FALSE(job.checkpoint().has_every_updates());
  EXPECT_FALSE(job.optimizer().has_critic_learning_rate());
  EXPECT_EQ(job.optimizer().learning_rate().start(), 1.5e-3);
}

TEST(ResumedJob, ReplacesAScheduleWholeUnlessItSetsOnePart) {
  EXPECT_FALSE(Resumed("optimizer: {learning_rate: 0.3}").optimizer().learning_rate().has_end());
  const v1::Schedule rate =
      Resumed("{}", {"optimizer.learning_rate.end=0.05"}).optimizer().learning_rate();
  EXPECT_EQ(rate.start(), 0.1);
  EXPECT_EQ(rate.end(), 0.05);
}

TEST(ResumedJob, StretchesItsSchedulesButNotItsEvaluationsWhenItIsExtended) {
  const v1::JobSpec job = Resumed("stop: {steps: 8000}");
  EXPECT_EQ(job.stop().steps(), 8000);
  EXPECT_FALSE(job.optimizer().learning_rate().has_steps());
  EXPECT_EQ(job.evaluation().every_steps(), 100);
  EXPECT_EQ(
      Resumed("stop: {steps: 8000}", {"evaluation.every_steps=null"}).evaluation().every_steps(),
      400);
}

TEST(ResumedJob, HasANameBeforeItIsComplete) {
  EXPECT_EQ(ParseJobName("env: {builtin: CartPole-v1}\nstop: {patience: 1}", "", {}).value(),
            "cartpole");
  EXPECT_THAT(ParseJobName("seed: 1", "job.yaml", {}), FailsWith("job.yaml: env needs one of"));
}

}  // namespace
}  // namespace eligo
