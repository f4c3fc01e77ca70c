#include "core/job/metrics.h"

#include <array>
#include <cmath>

#include "tests/core/job/jobs.h"

namespace eligo {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

absl::StatusOr<v1::JobSpec> WithMetrics(std::string_view metrics) {
  return ParseWith("", {"env.factory=shop:make", absl::StrCat("env.metrics=", metrics)});
}

TEST(MeanMetrics, CountAMissingSumAsZeroAndLeaveOutAnyOtherThatIsMissing) {
  const v1::EnvSpec env = WithMetrics("{stockouts: sum, depth: max}").value().env();
  EXPECT_THAT(MetricKeys(env), ElementsAre("is_success", "episode_return", "depth", "stockouts"));
  Episodes episodes;
  episodes.Add();
  EXPECT_THAT(MeanMetrics(env, episodes), IsEmpty());
  EXPECT_THAT(MeanMetrics(env, episodes, std::array{2, 3}), ElementsAre(Pair("stockouts", 0)));
  v1::Episode& full = *episodes.Add();
  for (const double value : {1.0, std::nan(""), 6.0, 3.0}) full.add_metrics(value);
  EXPECT_THAT(MeanMetrics(env, episodes),
              ElementsAre(Pair("depth", 6), Pair("is_success", 1), Pair("stockouts", 1.5)));
}

TEST(Metrics, AreRefusedByName) {
  EXPECT_THAT(WithMetrics("{cost: total}"), FailsWith(R"(env.metrics "cost" cannot be "total")"));
  EXPECT_THAT(WithMetrics("{cost: }"), FailsWith(R"(env.metrics "cost" must be last or sum)"));
  EXPECT_THAT(WithMetrics(R"({"a,b": sum})"), FailsWith("no comma"));
  EXPECT_THAT(WithMetrics("[cost]"), FailsWith("env.metrics must be a mapping"));
  EXPECT_THAT(ParseWith("", {"env.metrics.cost=sum"}), FailsWith("needs an environment in Python"));
}

TEST(Metrics, ComeBackFromTheFormattedJob) {
  const std::string text = FormatJob(WithMetrics(R"({"x y": Mean, "1": last})").value());
  EXPECT_THAT(text, testing::HasSubstr(R"({"1": last, "x y": mean})"));
  EXPECT_EQ(Read(text), text);
}

}  // namespace
}  // namespace eligo
