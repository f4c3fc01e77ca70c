// What becomes of a job's series over time. tests/system/test_metrics.py has their values.
#include <gmock/gmock.h>

#include <map>
#include <string>

#include "server/metrics/gradual_counter.h"
#include "server/metrics/job_metrics.h"

namespace eligo {
namespace {

using ::testing::Contains;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::Pair;
using ::testing::SizeIs;

class Metrics : public ::testing::Test {
 protected:
  void Record(const std::string& job_id, v1::JobState state) {
    effect::Record record;
    record.job.set_job_id(job_id);
    record.job.set_state(state);
    metrics.After({{record}}, now);
  }
  void Learn(const std::string& job_id) {
    metrics.After({{effect::Learned{.job_id = job_id, .steps = 128, .updates = 1}}}, now);
  }

  // A metric's value for each job.
  std::map<std::string, double> Scrape(std::string_view name = "eligo_env_steps_total") {
    MetricsPage page;
    metrics.Write(page, now);
    std::map<std::string, double> values;
    for (const prometheus::MetricFamily& family : page.families()) {
      if (family.name != name) continue;
      for (const prometheus::ClientMetric& series : family.metric) {
        values[series.label.front().value] = series.counter.value + series.gauge.value;
      }
    }
    return values;
  }

  JobMetrics metrics;
  absl::Time now;
};

TEST_F(Metrics, GoAwayFiveMinutesAfterTheirJobStops) {
  Record("a", v1::JOB_STATE_RUNNING);
  Learn("a");
  now += absl::Hours(1);
  Record("a", v1::JOB_STATE_SUCCEEDED);
  now += absl::Seconds(299);
  EXPECT_THAT(Scrape(), Contains(Pair("a", 128)));
  now += absl::Seconds(1);
  EXPECT_THAT(Scrape(), IsEmpty());
}

TEST_F(Metrics, CountOnThroughAShortPause) {
  Record("a", v1::JOB_STATE_RUNNING);
  Learn("a");
  Record("a", v1::JOB_STATE_PAUSED);
  now += absl::Minutes(4);
  Record("a", v1::JOB_STATE_RUNNING);
  Learn("a");
  now += absl::Minutes(4);
  EXPECT_THAT(Scrape(), Contains(Pair("a", 256)));
  EXPECT_THAT(Scrape("eligo_checkpoint_age_seconds"), Contains(Pair("a", 240)));
}

TEST_F(Metrics, StayFlatOverTenThousandJobsWithinAMoment) {
  Record("long", v1::JOB_STATE_RUNNING);
  for (int i = 0; i < 10'000; ++i) {
    Record(std::to_string(i), v1::JOB_STATE_RUNNING);
    Record(std::to_string(i), v1::JOB_STATE_SUCCEEDED);
  }
  Record("never ran", v1::JOB_STATE_CANCELLED);
  EXPECT_THAT(Scrape(), SizeIs(101));
  EXPECT_THAT(Scrape(), Contains(Key("long")));
  EXPECT_THAT(Scrape(), Contains(Key("9900")));
}

TEST_F(Metrics, DoNotTakeAFailedWriteForACheckpoint) {
  Record("a", v1::JOB_STATE_RUNNING);
  now += absl::Seconds(10);
  metrics.Before(event::CheckpointWritten{"a", std::string("hash")}, now);
  now += absl::Seconds(10);
  metrics.Before(event::CheckpointWritten{"a", absl::ResourceExhaustedError("full")}, now);
  now += absl::Seconds(10);
  EXPECT_THAT(Scrape("eligo_checkpoint_age_seconds"), Contains(Pair("a", 20)));
}

TEST(GradualCounter, HasTheRateOfSlowRolloutsBetweenThem) {
  GradualCounter steps;
  const absl::Time start = absl::UnixEpoch();
  for (int second = 0; second < 100; ++second) {
    const absl::Time now = start + absl::Seconds(second);
    if (second % 20 == 0) steps.Add(1000, absl::Seconds(20), now);
    EXPECT_NEAR(steps.At(now), 50 * second, 1);
  }
  EXPECT_EQ(steps.At(start + absl::Hours(1)), 5000);
  steps.Add(7, absl::Milliseconds(100), start + absl::Hours(1));
  EXPECT_EQ(steps.At(start + absl::Hours(1)), 5007);
}

}  // namespace
}  // namespace eligo
