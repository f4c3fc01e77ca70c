#include "core/job/upgrades.h"

#include <google/protobuf/text_format.h>

#include <string>
#include <vector>

#include "core/job/resume.h"
#include "schemas/later.pb.h"
#include "tests/core/job/jobs.h"

namespace eligo {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

later::Job Later(const std::string& text) {
  later::Job job;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &job));
  return job;
}

std::vector<std::string> NewPaths(const google::protobuf::Message& job) {
  std::vector<std::string> paths;
  for (const FeatureUse& use : FeaturesUsedBy(job)) paths.push_back(use.path);
  return paths;
}

TEST(Features, AreTheFieldsAndValuesThatTheFirstReleaseLacks) {
  EXPECT_THAT(
      KnownFeatures(*later::Job::descriptor()),
      ElementsAre("later.Job.actor_critic", "later.Job.masking", "later.Job.other",
                  "later.Job.rollout", "later.Masking.MASKING_AUTO", "later.Masking.MASKING_NONE",
                  "later.Masking.MASKING_UNSPECIFIED", "later.Other.clip", "later.Other.epochs"));
}

TEST(Features, AreNeededOnlyWhereTheyChangeAJobsMeaning) {
  EXPECT_THAT(NewPaths(Later("masking: MASKING_NONE other {epochs: 1}")), ElementsAre("other"));
  EXPECT_THAT(NewPaths(Later("masking: MASKING_AUTO other {epochs: 2 clip {start: 1}}")),
              ElementsAre("masking", "masking: auto", "other", "other.epochs", "other.clip"));
}

TEST(Features, AreNotNeededByAJobOfTheFirstRelease) {
  EXPECT_THAT(NewPaths(JobWith("")), IsEmpty());
  EXPECT_THAT(
      NewPaths(JobWith(
          "model: {layers: {shared: [{conv2d: {channels: 1, kernel: 3, padding: same}}]}}")),
      IsEmpty());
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

TEST(ResumedJob, GivesItsValuesToTheNewFieldsThatAreLeftOut) {
  constexpr std::string_view kJob = "env: {gymnasium: Taxi-v3}\nstop: {steps: 100}\n";
  v1::JobSpec stored = ParseJob(kJob, "").value();
  EXPECT_EQ(stored.env().action_mask(), v1::MASK_SOURCE_AUTO);
  stored.mutable_env()->clear_action_mask();
  stored.mutable_evaluation()->set_episodes(7);
  stored.set_seed(5);
  stored = ResolveStoredJob(stored).value();

  const v1::JobSpec job =
      ParseJob(kJob, "", std::vector<std::string>{"evaluation.sample=true"}, &stored).value();
  EXPECT_EQ(job.env().action_mask(), v1::MASK_SOURCE_INFO);
  EXPECT_EQ(job.evaluation().episodes(), 7);
  EXPECT_TRUE(job.evaluation().sample());
  EXPECT_EQ(job.seed(), 0);
}

}  // namespace
}  // namespace eligo
