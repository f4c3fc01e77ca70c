#include "core/protocol/update_cursor.h"

#include <vector>

#include "tests/core/job/jobs.h"

namespace eligo {
namespace {

using ::testing::ElementsAre;

v1::Blueprint WithPlan(int epochs, int minibatches) {
  v1::Blueprint blueprint;
  blueprint.mutable_updates()->set_epochs(epochs);
  blueprint.mutable_updates()->set_minibatches(minibatches);
  blueprint.mutable_updates()->set_limited_figure("toy/kl");
  blueprint.mutable_updates()->set_limit(1);
  return blueprint;
}

v1::JobSpec SevenSamples() {
  return JobWith("actor_critic: {}\nrollout: {envs_per_shard: 1, steps: 7}");
}

// The samples of each round of one rollout, whose rounds report these figures, and then 0.
std::vector<int64_t> OneRollout(UpdateCursor& plan, std::vector<double> figures = {}) {
  figures.resize(100);
  std::vector<int64_t> samples;
  do {
    EXPECT_EQ(plan.Next().collects(), samples.empty());
    samples.push_back(plan.samples());
    plan.Advance({{"toy/kl", {figures[samples.size() - 1], 1}}});
  } while (!plan.at_boundary());
  return samples;
}

TEST(UpdateCursor, IsOneUpdateARolloutUnlessTheBlueprintHasAPlan) {
  UpdateCursor plan(SevenSamples(), {});
  EXPECT_THAT(OneRollout(plan, {99}), ElementsAre(7));
}

TEST(UpdateCursor, CutsEachEpochIntoPartsThatDifferByAtMostOne) {
  UpdateCursor plan(SevenSamples(), WithPlan(2, 3));
  EXPECT_THAT(OneRollout(plan), ElementsAre(2, 2, 3, 2, 2, 3));
  const Minibatch last(int64_t{1} << 36, (1 << 30) + 1, 1 << 30);
  EXPECT_EQ(last.first + last.size, int64_t{1} << 36);
}

TEST(UpdateCursor, CutsOnlyBetweenEnvironmentsForWholeSequences) {
  v1::Blueprint blueprint = WithPlan(1, 2);
  blueprint.mutable_updates()->set_whole_sequences(true);
  UpdateCursor plan(JobWith("actor_critic: {}\nrollout: {envs_per_shard: 3, steps: 7}"), blueprint);
  EXPECT_THAT(OneRollout(plan), ElementsAre(7, 14));
  EXPECT_THAT(UpdateCursor::Check(SevenSamples(), blueprint),
              FailsWith("2 minibatches over 1 sequences"));
}

TEST(UpdateCursor, EndsARolloutAfterTheEpochWhoseMeanIsOverTheLimit) {
  UpdateCursor plan(SevenSamples(), WithPlan(4, 2));
  EXPECT_EQ(OneRollout(plan, {2, 0, 0, 2.5}).size(), 4);
  EXPECT_EQ(OneRollout(plan).size(), 8);
}

TEST(UpdateCursor, IsRefusedIfTheJobCannotFollowIt) {
  EXPECT_OK(UpdateCursor::Check(SevenSamples(), WithPlan(1, 7)));
  EXPECT_THAT(UpdateCursor::Check(SevenSamples(), WithPlan(1, 8)),
              FailsWith("8 minibatches over 7"));
  EXPECT_THAT(UpdateCursor::Check(SevenSamples(), WithPlan(0, 1)), FailsWith("0 epochs"));
  EXPECT_THAT(UpdateCursor::Check(JobWith("actor_critic: {}\nexecution: {max_staleness: 1}"),
                                  WithPlan(2, 1)),
              FailsWith("max_staleness"));
}

}  // namespace
}  // namespace eligo
