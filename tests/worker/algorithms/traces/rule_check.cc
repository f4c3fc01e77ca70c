#include "tests/worker/algorithms/traces/rule_check.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "core/formats/shard_state.h"
#include "tests/support/status.h"
#include "tests/worker/algorithms/scripted_environment.h"
#include "worker/algorithms/prepare.h"
#include "worker/network/trace_layout.h"

namespace eligo {
namespace {

class Checker {
 public:
  Checker(const v1::JobSpec& spec, const JobSetup& setup, const RuleCheck& check)
      : spec_(spec),
        graph_(setup.graph),
        check_(check),
        tolerance_(graph_.parameters.type() == DataType::kFloat64 ? 1e-10 : 1e-4),
        literal_(spec, setup.task) {}

  void CheckRollout(const Snapshot& snapshot, const std::vector<Transition>& log,
                    const RoundResult& rollout) {
    const LiteralRule::Update expected = literal_.Replay(snapshot, log);
    NamedValues gradient;
    for (int entry = 0; entry < graph_.gradient.entries(); ++entry) {
      const TensorInfo& tensor = graph_.gradient[entry];
      if (!tensor.unset) gradient[tensor.name] = ValuesOf(rollout.gradient, entry);
      if (tensor.unset && !IsFrozen(tensor.name)) {
        EXPECT_EQ(Norm(expected.gradient.at(tensor.name)), 0) << tensor.name << " has no entry";
      }
    }
    SCOPED_TRACE("gradient");
    ExpectClose(gradient, expected.gradient, tolerance_, check_.norm_floor);
    EXPECT_NEAR(FigureSum(rollout, kTdErrorFigure), expected.td_error_sum,
                tolerance_ * (log.size() + expected.td_error_sum));
    EXPECT_NEAR(FigureSum(rollout, kEntropyFigure), expected.entropy_sum, tolerance_ * log.size());
  }

  // A shard keeps each trace already decayed, and the critic's times its weight.
  void CheckTraces(const Buffer& saved, double square_sum) const {
    const v1::ActorCriticSpec& rule = spec_.actor_critic();
    const TraceLayout layout(graph_, rule.traces() == v1::TRACES_CARRIED,
                             rule.lambda_actor() == rule.lambda_critic());
    const std::vector<double> all = SavedTraces(saved);
    double squares = 0;
    const std::array factors = {rule.gamma() * rule.lambda_actor(),
                                rule.gamma() * rule.lambda_critic() * rule.critic_weight()};
    auto row = all.begin();
    for (const auto& [env, traces] : literal_.traces()) {
      SCOPED_TRACE(absl::StrCat("traces of environment ", env));
      NamedValues actual;
      NamedValues expected;
      for (int entry = 0; entry < graph_.gradient.entries(); ++entry) {
        for (const Head head : {kActor, kCritic}) {
          const int64_t offset = layout.offsets[entry][head];
          if (offset == kNone) continue;
          const std::string& name = graph_.gradient[entry].name;
          const std::string key = absl::StrCat(name, " at ", offset);
          actual[key].assign(row + offset, row + offset + graph_.gradient.size(entry));
          std::vector<double>& sum = expected[key];
          sum.resize(actual[key].size());
          const NamedValues& z = head == kActor ? traces.actor : traces.critic;
          if (z.empty()) continue;
          std::ranges::transform(sum, z.at(name), sum.begin(),
                                 [&](double a, double b) { return a + factors[head] * b; });
        }
      }
      ExpectClose(actual, expected, tolerance_, check_.norm_floor);
      for (const auto& [key, trace] : actual) squares += Norm(trace) * Norm(trace);
      row += layout.size;
    }
    EXPECT_NEAR(std::sqrt(square_sum), std::sqrt(squares), tolerance_ * std::sqrt(squares));
  }

 private:
  bool IsFrozen(const std::string& tensor) const {
    return std::ranges::any_of(spec_.model().graph().nodes(), [&](const v1::Node& node) {
      return node.frozen() && tensor.starts_with(node.name() + ".");
    });
  }

  std::vector<double> SavedTraces(const Buffer& saved) const {
    const std::string_view bytes =
        DecodeShardState(saved).value().sections.Take(kTracesSection).value();
    return WithReal(graph_.parameters.type(), [&]<typename Real>(Real) {
      const std::span values = ValuesIn<Real>(bytes);
      return std::vector<double>(values.begin(), values.end());
    });
  }

  const v1::JobSpec& spec_;
  const Graph& graph_;
  const RuleCheck& check_;
  double tolerance_;
  LiteralRule literal_;
};

void Check(const v1::JobSpec& spec, const EnvironmentFactory& make_environment,
           const RuleCheck& check, RuleCoverage& coverage) {
  std::vector<Transition> log;
  ASSERT_OK_AND_ASSIGN(const auto prepared,
                       PrepareJob(spec, check.device, Recording(make_environment, log)));
  coverage.backend = prepared->blueprint().backend();
  const int index = spec.rollout().shards() - 1;
  ASSERT_OK_AND_ASSIGN(auto shard, prepared->StartShard(index, {}));
  // Nothing can record a task that steps on the device. So that shard is the one that is checked,
  // and the transitions come from its twin.
  std::unique_ptr<Shard> twin;
  if (check.device != "cpu" && make_environment(spec.env(), {}).value()->builtin()) {
    twin =
        std::exchange(shard, PrepareJob(spec, check.device).value()->StartShard(index, {}).value());
  }
  Snapshot snapshot = {.weights = prepared->InitialWeights({}).value()};
  Perturb(snapshot.weights.parameters, check.perturbation);
  const JobSetup setup = SetupOf(spec, check.device, make_environment);
  Checker checker(spec, setup, check);

  for (int update = 0; update < check.updates && !testing::Test::HasFailure(); ++update) {
    SCOPED_TRACE(absl::StrCat("update ", update, " on ", coverage.backend));
    log.clear();
    if (twin != nullptr) {
      ASSERT_OK(twin->Run(snapshot));
    }
    ASSERT_OK_AND_ASSIGN(const RoundResult rollout, shard->Run(snapshot));
    checker.CheckRollout(snapshot, log, rollout);
    ASSERT_OK_AND_ASSIGN(const Buffer saved, shard->Save(nullptr));
    checker.CheckTraces(saved, FigureSum(rollout, kTraceFigure));

    for (const Transition& transition : log) {
      if (transition.ending == Ending::kNone) continue;
      coverage.endings.emplace(transition.ending, transition.step == log.back().step);
    }
    for (int entry = 0; entry < setup.graph.gradient.entries(); ++entry) {
      if (Norm(ValuesOf(rollout.gradient, entry)) > 1e-9 * rollout.gradient.Norm()) {
        coverage.nonzero_gradients.insert(setup.graph.gradient[entry].name);
      }
    }
    const double rate = check.parameters_move ? 0.1 / (1 + rollout.gradient.Norm()) : 0;
    ASSERT_OK(snapshot.weights.parameters.DecayAndAdd(1, rollout.gradient, rate));
    snapshot.weights.normalizer.Merge(rollout.statistics, 2);
    // So that each rollout reports the traces' norm.
    snapshot.steps += log.size() * PointSpacing(spec.stop().steps());
  }
}

}  // namespace

RuleCoverage ExpectLiteralRule(const v1::JobSpec& spec, const EnvironmentFactory& make_environment,
                               const RuleCheck& check) {
  RuleCoverage coverage;
  Check(spec, make_environment, check, coverage);
  return coverage;
}

}  // namespace eligo
