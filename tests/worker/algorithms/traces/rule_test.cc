// Both backends against the literal rule.
#include "worker/algorithms/traces/rule.h"

#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "core/job/job_file.h"
#include "tests/support/status.h"
#include "tests/worker/algorithms/devices.h"
#include "tests/worker/algorithms/scripted_environment.h"
#include "tests/worker/algorithms/traces/rule_check.h"
#include "tests/worker/model/random_graph.h"
#include "worker/algorithms/prepare.h"
#include "worker/envs/kinds/factory.h"

namespace eligo {
namespace {

using ::testing::SizeIs;

struct Execution {
  std::string backend;
  std::string precision;
  std::string device = "cpu";
};

void PrintTo(const Execution& execution, std::ostream* out) {
  *out << execution.backend << "_" << execution.precision;
  if (execution.device != "cpu")
    *out << "_resident_on_" << execution.device.substr(0, execution.device.find(':'));
}

class Rule : public testing::TestWithParam<Execution> {
 protected:
  void SetUp() override { SkipUnlessPresent(device()); }
  static const std::string& device() { return GetParam().device; }

  static v1::JobSpec Job(std::vector<std::string> overrides) {
    overrides.insert(overrides.begin(),
                     {"rollout.envs_per_shard=2", "execution.backend=" + GetParam().backend,
                      "execution.precision=" + GetParam().precision});
    return TestJob(overrides);
  }

  // Once for each kind of action.
  void Check(const std::vector<std::string>& overrides, int updates = 4) {
    for (const v1::Task& task : {DiscreteTask({3}, {3}), ContinuousTask({3}),
                                 DiscreteTask({2, 2}, {5, 1, 4}, /*masked=*/true)}) {
      SCOPED_TRACE(task.ShortDebugString());
      coverage_ = ExpectLiteralRule(Job(overrides), Scripted({.task = task}),
                                    {.updates = updates, .device = device()});
      EXPECT_EQ(coverage_.backend, GetParam().backend);
    }
  }

  const RuleCoverage& coverage() const { return coverage_; }

 private:
  RuleCoverage coverage_;
};

TEST_P(Rule, HoldsWithEpisodesEndingEitherWayInsideAndAtTheEdgeOfRollouts) {
  Check({"rollout.envs_per_shard=5"});
  EXPECT_THAT(coverage().endings, SizeIs(4));
  EXPECT_THAT(coverage().nonzero_gradients, SizeIs(12));
}

TEST_P(Rule, HoldsWithUnequalLambdas) {
  Check({"actor_critic={lambda_actor: 0.6, lambda_critic: 0.95, critic_weight: 0.3}"});
}

TEST_P(Rule, HoldsWithDiscountedActor) {
  Check({"actor_critic={gamma: 0.8, lambda_actor: 1, lambda_critic: 0.5, discount_actor: true}"});
}

TEST_P(Rule, HoldsWithTruncatedTraces) {
  Check({"actor_critic={traces: truncated, discount_actor: true}"}, 3);
  Check({"actor_critic={traces: truncated, lambda_actor: 0, critic_weight: 2}"}, 3);
}

TEST_P(Rule, HoldsAsSchedulesMoveEntropyWeightAndTemperature) {
  Check({"actor_critic.entropy_weight={start: 0.5, end: 0.1, steps: 60}",
         "actor_critic.temperature={start: 2, end: 0.5, steps: 60}"},
        4);
}

TEST_P(Rule, HoldsForMaskedChoicesAndAmountsTogether) {
  ExpectLiteralRule(Job({"actor_critic={temperature: 2, entropy_weight: 0.3}"}),
                    Scripted({.task = MixedTask({3})}), {.updates = 4, .device = device()});
}

TEST_P(Rule, HoldsWithoutNormalizing) {
  Check({"normalize={observations: false, rewards: false}"}, 3);
}

TEST_P(Rule, HoldsForOneEnvironmentAndOneStep) {
  // The gradient is one TD error times a trace. With this seed none is near 0, where float32 would
  // leave it few digits.
  Check({"seed=6", "rollout={shards: 1, envs_per_shard: 1, steps: 1}",
         "actor_critic={lambda_actor: 0.7, discount_actor: true}"},
        24);
  EXPECT_THAT(coverage().endings, SizeIs(2));
}

TEST_P(Rule, HoldsWhenSeveralEpisodesFitInOneRollout) {
  Check({"rollout={envs_per_shard: 2, steps: 17}"}, 2);
}

TEST_P(Rule, HoldsForEveryActivation) {
  for (const char* activation :
       {"relu", "leaky_relu", "gelu", "sigmoid", "elu", "silu", "softplus"}) {
    Check({absl::StrCat("model.mlp.activation=", activation)}, 2);
  }
}

TEST_P(Rule, HoldsForALinearModel) { Check({"model.mlp.hidden=[]"}, 3); }

TEST_P(Rule, HoldsForATrunkSharedUnderEqualAndUnequalLambdas) {
  for (const char* lambda : {"0.9", "0.4"}) {
    Check({"model={layers: {shared: [flatten, {linear: {size: 9}}, layer_norm, tanh], "
           "critic: [{linear: {size: 5}}, gelu]}}",
           absl::StrCat("actor_critic={critic_weight: 0.5, lambda_critic: ", lambda, "}")},
          3);
  }
}

TEST_P(Rule, HoldsForATensorUsedTwiceInOneHeadAndOnceInTheOther) {
  for (const char* lambda : {"0.9", "0.4"}) {
    Check({R"(model={layers: {shared: [flatten, {linear: {size: 6}}],
               actor: [{linear: {size: 6}}, tanh, {linear: {size: 6}, parameters: actor.0}],
               critic: [gelu, {linear: {size: 6}, parameters: actor.0}]}})",
           absl::StrCat("actor_critic.lambda_actor=", lambda)},
          3);
  }
}

TEST_P(Rule, HoldsWithoutOutputLayersAndWithNothingToLearn) {
  for (const char* frozen : {"false", "true"}) {
    const v1::JobSpec spec = Job({absl::StrCat(
        "model={graph: {output_layers: false, actor: bent, critic: value, nodes: [",
        "{name: scores, inputs: [observation], linear: {size: 1}, frozen: ", frozen, "},",
        "{name: bent, inputs: [scores], tanh: {}}, {name: row, inputs: [scores], flatten: {}},",
        "{name: value, inputs: [row], linear: {size: 1}, frozen: ", frozen, "}]}}")});
    ExpectLiteralRule(spec, Scripted({.task = ContinuousTask({2, 5})}),
                      {.updates = 2, .device = device()});
    ExpectLiteralRule(spec, Scripted({.task = DiscreteTask({3, 5}, {3})}),
                      {.updates = 2, .device = device()});
  }
}

// Nothing is learned below the layer, so the literal rule is backpropagation through whole
// episodes.
TEST_P(Rule, HoldsForAMinGruThroughEpisodesOfSeveralRollouts) {
  const auto ending = [](int env, int step) {
    const int phase = (step + 4 * env) % 19;
    return phase == 10 ? Ending::kTerminated : phase == 18 ? Ending::kTruncated : Ending::kNone;
  };
  for (const char* lambda : {"0.9", "0.5"}) {
    const v1::JobSpec spec =
        Job({"model={layers: {shared: [{min_gru: {size: 35, horizon: 20}}], actor: [{linear: "
             "{size: 6}}, tanh]}}",
             "rollout={envs_per_shard: 3, steps: 3}",
             absl::StrCat("actor_critic.lambda_actor=", lambda)});
    const Script script = {.task = DiscreteTask({3}, {4}, /*masked=*/true), .ending = ending};
    const RuleCheck check = {.updates = 9, .device = device(), .parameters_move = false};
    EXPECT_THAT(ExpectLiteralRule(spec, Scripted(script), check).endings, SizeIs(4));
  }
}

TEST_P(Rule, CutsOffAtTheRolloutsStartWhatLiesBelowAMinGru) {
  for (const char* rule : {"{}", "{lambda_actor: 0.4}", "{traces: truncated}",
                           "{traces: truncated, lambda_actor: 0.4}"}) {
    Check({R"(model={layers: {shared: [flatten, {linear: {size: 5}}, tanh, {min_gru: {size: 3}}],
               actor: [{linear: {size: 8}}, {min_gru: {size: 2}}],
               critic: [{min_gru: {size: 2}, parameters: actor.1}]}})",
           absl::StrCat("actor_critic=", rule)},
          3);
  }
}

TEST_P(Rule, HoldsForAMinGruOverManyEnvironmentsAndOverOneStep) {
  for (const char* rollout : {"{envs_per_shard: 11, steps: 7}", "{envs_per_shard: 2, steps: 1}"}) {
    ExpectLiteralRule(Job({"model={layers: {critic: [{min_gru: {size: 4}}]}}",
                           absl::StrCat("rollout=", rollout)}),
                      Scripted(), {.updates = 3, .device = device()});
  }
}

TEST_P(Rule, HoldsOnEveryBuiltinTask) {
  for (const std::string_view task : BuiltinTaskNames()) {
    SCOPED_TRACE(task);
    const v1::JobSpec spec =
        Job({absl::StrCat("env={builtin: ", task, ", max_episode_steps: 9}"), "rollout.steps=5",
             "actor_critic={lambda_actor: 0.7, discount_actor: true}"});
    const RuleCheck check{.updates = 4, .perturbation = 0.05, .device = device()};
    EXPECT_THAT(ExpectLiteralRule(spec, MakeEnvironment, check).endings,
                testing::Not(testing::IsEmpty()));
  }
}

// Counts the kinds of the nodes that run, and the situations that a backend could get wrong.
void Tally(const v1::JobSpec& spec, const Graph& graph, std::map<std::string, int>& tally) {
  const bool unequal = spec.actor_critic().lambda_actor() != spec.actor_critic().lambda_critic();
  std::map<int, int> uses;
  for (const Node& node : graph.nodes) {
    ++tally[node.kind];
    if (node.weight == kNone) continue;
    if (graph.gradient[node.weight].unset) {
      ++tally["frozen"];
      continue;
    }
    if (++uses[node.weight] == 2) ++tally["used twice"];
    if (unequal && node.feeds[kActor] && node.feeds[kCritic]) ++tally["trunk with two traces"];
  }
}

TEST_P(Rule, HoldsForRandomGraphs) {
  std::map<std::string, int> tally;
  for (int seed = 0; seed < 100 && !HasFailure(); ++seed) {
    const RandomGraph random = MakeRandomGraph(seed);
    v1::JobSpec spec = Job(
        {absl::StrCat("rollout={envs_per_shard: ", 1 + seed % 3, ", steps: ", 1 + seed % 4, "}"),
         absl::StrCat("actor_critic={critic_weight: 0.7, lambda_actor: ", seed % 5 < 3 ? 0.6 : 0.9,
                      ", traces: ", seed % 7 == 0 ? "truncated" : "carried", "}"),
         "normalize.observations=false"});
    *spec.mutable_model() = random.model;
    SCOPED_TRACE(absl::StrCat("seed ", seed, " on ", ShapeToString(random.observation), ": ",
                              random.model.ShortDebugString()));
    const EnvironmentFactory factory =
        Scripted({.task = seed % 11 < 8 ? DiscreteTask(random.observation, {seed % 2 == 0 ? 2 : 6},
                                                       /*masked=*/seed % 4 == 1)
                                        : ContinuousTask(random.observation)});
    ExpectLiteralRule(spec, factory, {.updates = 3, .norm_floor = 1e-2, .device = device()});
    Tally(spec, SetupOf(spec, "cpu", factory).graph, tally);
  }

  std::vector<std::string> expected = {"frozen", "used twice", "trunk with two traces"};
  const auto& operations = *v1::Node::descriptor()->FindOneofByName("operation");
  for (int i = 0; i < operations.field_count(); ++i)
    expected.emplace_back(operations.field(i)->name());
  for (const std::string& what : expected) EXPECT_GE(tally[what], 5) << what;
}

INSTANTIATE_TEST_SUITE_P(
    Backends, Rule,
    testing::Values(Execution{"simd", "float32"}, Execution{"torch", "float32"},
                    Execution{"torch", "float64"}, Execution{"torch", "float32", "cpu:0"},
                    Execution{"torch", "float64", "cpu:0"}, Execution{"torch", "float32", "cuda:0"},
                    Execution{"torch", "float64", "cuda:0"}),
    testing::PrintToStringParamName());

v1::JobSpec RealSizeJob() {
  std::stringstream text;
  text << std::ifstream("examples/real_size.yaml").rdbuf();
  return ParseJob(text.str(), "real_size.yaml").value();
}

TEST(RealSizeModel, HasItsConvolutionsConstantsAndNorms) {
  const Graph graph = SetupOf(RealSizeJob()).graph;
  std::map<std::string, int> weights;
  for (const Node& node : graph.nodes) {
    if (node.weight == kNone) continue;
    ++weights[node.kind + " " + ShapeToString(graph.parameters[node.weight].shape)];
  }
  EXPECT_EQ(weights, (std::map<std::string, int>{{"conv2d [8, 8, 13, 5]", 16},
                                                 {"conv2d [8, 2, 13, 5]", 2},
                                                 {"conv2d [8, 1, 1, 1]", 3},
                                                 {"parameter [8, 13, 5]", 2},
                                                 {"parameter [5]", 3},
                                                 {"parameter [8]", 1},
                                                 {"layer_norm [8]", 2},
                                                 {"linear [8, 8]", 1},
                                                 {"linear [1, 8]", 2}}));
  EXPECT_EQ(graph.gradient.total_size(), 70017);
}

TEST(RealSizeModel, MatchesTheLiteralRuleWithAGradientInEveryTensor) {
  const RuleCoverage coverage =
      ExpectLiteralRule(RealSizeJob(), MakeEnvironment, {.updates = 15, .perturbation = 0});
  EXPECT_THAT(coverage.nonzero_gradients, SizeIs(58));
  EXPECT_THAT(coverage.endings, SizeIs(1));
}

TEST(TraceRule, HoldsWithActionsMappedToTheirBoundsOnTheCpuAndADevice) {
  for (const char* device : {"cpu", "cpu:0"}) {
    ExpectLiteralRule(
        TestJob({"env.builtin=Pendulum-v1", "normalize.actions=true", "model.log_std=-0.3"}),
        MakeEnvironment, {.device = device});
  }
}

TEST(TraceCoefficients, GiveTheWorkedExample) {
  const std::vector<double> u = {1, 2, 3, 4};
  const std::vector<double> td_error = {3, -2, 0.5, 4};
  const std::vector<Ending> ended = {Ending::kNone, Ending::kTerminated, Ending::kNone,
                                     Ending::kNone};
  std::vector<double> a(4);
  std::vector<double> w(4);
  traces::Coefficients<double> coefficients;
  for (size_t t = u.size(); t-- > 0;) {
    coefficients = coefficients.Before(td_error[t], ended[t], /*decay=*/0.5);
    a[t] = coefficients.gradient;
    w[t] = coefficients.carry;
  }
  EXPECT_THAT(a, testing::ElementsAre(2, -2, 2.5, 4));
  EXPECT_THAT(w, testing::ElementsAre(0, 0, 0.25, 0.5));

  constexpr double kCarriedIn = 8;
  double gradient = a[0] * kCarriedIn;
  double carried_out = w[0] * kCarriedIn;
  for (size_t t = 0; t < u.size(); ++t) {
    gradient += a[t] * u[t];
    carried_out += w[t] * u[t];
  }
  EXPECT_EQ(gradient, 37.5);
  EXPECT_EQ(carried_out, 2.75);
}

}  // namespace
}  // namespace eligo
