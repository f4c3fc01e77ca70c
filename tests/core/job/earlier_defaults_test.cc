#include "core/job/earlier_defaults.h"

#include "core/job/resolve.h"
#include "core/job/upgrades.h"
#include "tests/core/job/jobs.h"

namespace eligo {
namespace {

using ::testing::HasSubstr;

v1::JobSpec FilledBy(const std::function<void(v1::JobSpec&)>& fill, std::string_view more) {
  const OtherDefaults other = {.fill = [&](const auto&, v1::JobSpec& job) { fill(job); }};
  return ParseJob(absl::StrCat(kSmallestJob, more), "", {}, nullptr, other).value();
}

// As if a release with c7c3f03's defaults had recorded these jobs.
DefaultsRecord Recorded(const std::vector<std::string>& jobs) {
  DefaultsRecord record;
  for (const std::string& more : jobs) {
    v1::JobSpec given;
    FilledBy([&](const v1::JobSpec& job) { given = job; }, more);
    record.Add(given, FilledBy(FillUnrecordedDefaults, more));
  }
  return DefaultsRecord::Parse(record.Text()).value();
}

TEST(UnrecordedDefaults, AreThoseThatTheReleasePrinted) {
  const std::string traces = LastingText(FilledBy(FillUnrecordedDefaults, "evaluation: {}"));
  EXPECT_THAT(traces, HasSubstr("traces: carried"));
  EXPECT_THAT(traces, HasSubstr("normalize: {observations: true, rewards: true, actions: false}"));
  EXPECT_THAT(traces, HasSubstr("evaluation: {every_steps: 50, episodes: 20, sample: false, "
                                "max_episode_steps: 10000, seed: 1000000}"));
  const v1::JobSpec recurrent = FilledBy(
      FillUnrecordedDefaults, "ppo: {}\nmodel: {layers: {shared: [{min_gru: {size: 2}}]}}");
  EXPECT_EQ(recurrent.ppo().minibatches(), 4);
  EXPECT_EQ(recurrent.model().input_variance(), 2);
  EXPECT_EQ(recurrent.model().layers().actor_size(), 0);
  EXPECT_FALSE(recurrent.has_evaluation());
}

TEST(DefaultsRecord, GivesOldAndNewJobsTheOldDefaultsAndNoneOfTheirSiblingsChoices) {
  const DefaultsRecord record =
      Recorded({"seed: 1", "ppo: {gamma: 0.5}\nrollout: {shards: 1}\nevaluation: {}"});
  ASSERT_TRUE(record.outdated());
  const auto fill = [&](v1::JobSpec& job) { record.Fill(job); };
  for (const char* more : {"", "actor_critic: {gamma: 0.1}", "ppo: {}", "ppo: {epochs: 3}",
                           "ppo: {gamma: 0.5}\nrollout: {shards: 1}\nevaluation: {}"}) {
    EXPECT_EQ(FormatJob(FilledBy(fill, more)), FormatJob(FilledBy(FillUnrecordedDefaults, more)))
        << more;
  }
  EXPECT_EQ(FilledBy(fill, "ppo: {}\nmodel: {layers: {}}").model().layers().critic_size(), 0);
}

TEST(DefaultsRecord, ChangesNothingWhileTheDefaultsAreTodaysAndKeepsNoSecret) {
  v1::JobSpec given;
  const v1::JobSpec resolved = FilledBy([&](const v1::JobSpec& job) { given = job; },
                                        "evaluation: {options: {token: abc123}}");
  DefaultsRecord record;
  record.Add(given, resolved);
  const DefaultsRecord again = DefaultsRecord::Parse(record.Text()).value();
  EXPECT_FALSE(again.outdated());
  EXPECT_EQ(again.Text(), record.Text());
  EXPECT_THAT(record.Text(), ::testing::Not(HasSubstr("abc123")));
  EXPECT_FALSE(DefaultsRecord::Parse(record.Text().substr(0, 50)).ok());
}

}  // namespace
}  // namespace eligo
