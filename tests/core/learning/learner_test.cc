#include "core/learning/learner.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "core/tensor/manifest_proto.h"
#include "tests/core/job/jobs.h"

namespace eligo {
namespace {

// Under SGD and a gradient of 1, a parameter moves by the learning rate.
TEST(Learner, AdaptsItsRateToTheKlDivergenceAsTheLiteralRuleDoes) {
  const v1::JobSpec spec = JobWith(
      "ppo: {minibatches: 16}\nrollout: {shards: 1, envs_per_shard: 1, steps: 16}\n"
      "optimizer: {kind: sgd, learning_rate: 0.001, max_gradient_norm: 0}");
  v1::Blueprint blueprint;
  blueprint.mutable_task()->add_observation_shape(1);
  *blueprint.mutable_parameters() = *blueprint.mutable_gradient() =
      ToProto(Manifest::Create(DataType::kFloat64, {{"x", {1}}}).value());
  v1::UpdatePlan& plan = *blueprint.mutable_updates();
  plan.set_epochs(1);
  plan.set_minibatches(16);
  plan.set_adapting_figure("ppo/kl");
  plan.set_adapting_min(0.005);
  plan.set_adapting_max(0.02);
  const Layout layout = Layout::Of(spec, blueprint).value();
  const TensorList zeros = TensorList::Zeros(layout.parameters);
  Learner learner(Learner::Begin(spec, blueprint, {}, layout, {zeros}));
  const auto x = [&] { return learner.state().weights.parameters.Values<double>(0)[0]; };

  double rate = 1e-3;
  std::vector<double> rates;
  for (int update = 0; update < 160; ++update) {
    // Long stretches on each side, to reach both bounds.
    const double kl = update % 3 == 0 ? 0.01 : update / 40 % 2 == 0 ? 0.021 : 0.0049;
    if (update % 16 == 0) {
      learner = Learner(spec, learner.state(), "");  // As on a resume.
    } else if (kl > 0.02) {
      rate = std::max(1e-5, rate / 1.5);
    } else if (kl < 0.005) {
      rate = std::min(1e-2, rate * 1.5);
    }
    Batch batch = {.sums = {{{}, zeros}},
                   .shards = 1,
                   .figures = {{"ppo/kl", {2 * kl, 2}}},
                   .version = update};
    batch.sums[0].second.MutableValues<double>()[0] = 1;
    const double before = x();
    ASSERT_TRUE(learner.Learn(std::move(batch), 0).ok());
    ASSERT_NEAR((x() - before) / rate, 1, 1e-9) << update;
    rates.push_back(rate);
  }
  EXPECT_EQ(std::ranges::min(rates), 1e-5);
  EXPECT_EQ(std::ranges::max(rates), 1e-2);
}

}  // namespace
}  // namespace eligo
