#include "tests/worker/algorithms/traces/rule_check.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include "core/base/random.h"
#include "core/formats/shard_state.h"
#include "tests/support/status.h"
#include "worker/algorithms/plan.h"
#include "worker/network/trace_layout.h"

namespace eligo {
namespace {

// Passes everything on to another environment, and logs the transitions.
class Recorder final : public Environment {
 public:
  Recorder(std::unique_ptr<Environment> inner, const EnvRange& range, std::vector<Transition>& log)
      : inner_(std::move(inner)), range_(range), log_(log), pending_(range.count) {}

  const v1::Task& task() const override { return inner_->task(); }
  std::string Save() const override { return inner_->Save(); }
  absl::Status Restore(std::string_view, const Observations&, std::span<uint8_t>) override {
    return absl::UnimplementedError("a recording cannot be restored");
  }

  absl::Status Start(const Observations& out) override {
    ELIGO_RETURN_IF_ERROR(inner_->Start(out));
    Begin(0, out);
    return absl::OkStatus();
  }

  absl::Status Step(const Actions& actions, const Transitions& out) override {
    ELIGO_RETURN_IF_ERROR(inner_->Step(actions, out));
    for (int env = 0; env < range_.count; ++env) {
      Transition& transition = log_.emplace_back(pending_[env]);
      transition.discrete_action = Row(actions.discrete, env);
      transition.continuous_action = Row(actions.continuous, env);
      transition.reward = out.rewards[env];
      transition.ending = out.endings[env];
      transition.next_observation =
          Row(transition.ending == Ending::kNone ? out.next.values : out.last_observations, env);
    }
    Begin(pending_.front().step + 1, out.next);
    return absl::OkStatus();
  }

 private:
  template <typename T>
  std::vector<std::remove_const_t<T>> Row(std::span<T> batch, int env) const {
    const size_t width = batch.size() / range_.count;
    return {batch.begin() + env * width, batch.begin() + (env + 1) * width};
  }

  void Begin(int step, const Observations& observations) {
    for (int env = 0; env < range_.count; ++env) {
      pending_[env] = {.env = range_.first + env,
                       .step = step,
                       .observation = Row(observations.values, env),
                       .mask = Row(observations.masks, env)};
    }
  }

  std::unique_ptr<Environment> inner_;
  EnvRange range_;
  std::vector<Transition>& log_;
  std::vector<Transition> pending_;
};

double Norm(const std::vector<double>& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

void ExpectClose(const NamedValues& actual, const NamedValues& expected, double tolerance,
                 double norm_floor) {
  double largest = 0;
  for (const auto& [name, values] : expected) largest = std::max(largest, Norm(values));
  for (auto [name, error] : actual) {
    const std::vector<double>& values = expected.at(name);
    ASSERT_EQ(error.size(), values.size()) << name;
    for (size_t i = 0; i < error.size(); ++i) error[i] -= values[i];
    EXPECT_LE(Norm(error), tolerance * std::max(Norm(values), norm_floor * largest)) << name;
  }
}

class Checker {
 public:
  Checker(const v1::JobSpec& spec, const Plan& plan, const RuleCheck& check)
      : spec_(spec),
        graph_(*plan.graph),
        check_(check),
        tolerance_(graph_.parameters.type() == DataType::kFloat64 ? 1e-10 : 1e-4),
        literal_(spec, plan.program->blueprint().task()) {}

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
    EXPECT_NEAR(rollout.report.td_error_sum(), expected.td_error_sum,
                tolerance_ * (log.size() + expected.td_error_sum));
    EXPECT_NEAR(rollout.report.entropy_sum(), expected.entropy_sum, tolerance_ * log.size());
  }

  // A shard keeps each trace already decayed, and the critic's times its weight.
  void CheckTraces(const Buffer& saved, double square_sum) const {
    const v1::ActorCriticSpec& rule = spec_.actor_critic();
    const TraceLayout layout(graph_, rule.traces() == v1::TRACES_CARRIED,
                             rule.lambda_actor() == rule.lambda_critic());
    const std::vector<double> all = SavedTraces(saved);
    EXPECT_NEAR(std::sqrt(square_sum), Norm(all), tolerance_ * Norm(all));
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
      row += layout.size;
    }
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

void Perturb(TensorList& parameters, double deviation) {
  RandomStream random(1, Purpose::kInitialWeights, 0, 1);
  WithReal(parameters.manifest().type(), [&]<typename Real>(Real) {
    for (Real& value : parameters.MutableValues<Real>()) value += deviation * random.Normal();
  });
}

void Check(const v1::JobSpec& spec, const EnvironmentFactory& make_environment,
           const RuleCheck& check, RuleCoverage& coverage) {
  std::vector<Transition> log;
  const auto recorded = [&](const v1::EnvSpec& env, const EnvRange& range) {
    return std::make_unique<Recorder>(make_environment(env, range).value(), range, log);
  };
  ASSERT_OK_AND_ASSIGN(const Plan plan, PlanJob(spec, check.device, recorded));
  coverage.backend = plan.program->blueprint().backend();
  const int index = spec.rollout().shards() - 1;
  ASSERT_OK_AND_ASSIGN(auto shard, plan.program->StartShard(index, {}));
  // Nothing can record a task that steps on the device. So that shard is the one that is checked,
  // and the transitions come from its twin.
  std::unique_ptr<Shard> twin;
  if (check.device != "cpu" && make_environment(spec.env(), {}).value()->builtin()) {
    twin = std::exchange(
        shard, PlanJob(spec, check.device).value().program->StartShard(index, {}).value());
  }
  Snapshot snapshot = {.weights = plan.program->InitialWeights(), .measure_traces = true};
  Perturb(snapshot.weights.parameters, check.perturbation);
  Checker checker(spec, plan, check);

  for (int update = 0; update < check.updates && !testing::Test::HasFailure(); ++update) {
    SCOPED_TRACE(absl::StrCat("update ", update, " on ", coverage.backend));
    log.clear();
    if (twin != nullptr) {
      ASSERT_OK(twin->Run(snapshot));
    }
    ASSERT_OK_AND_ASSIGN(const RoundResult rollout, shard->Run(snapshot));
    checker.CheckRollout(snapshot, log, rollout);
    ASSERT_OK_AND_ASSIGN(const Buffer saved, shard->Save());
    checker.CheckTraces(saved, rollout.report.trace_square_sum());

    for (const Transition& transition : log) {
      if (transition.ending == Ending::kNone) continue;
      coverage.endings.emplace(transition.ending, transition.step == log.back().step);
    }
    for (int entry = 0; entry < plan.graph->gradient.entries(); ++entry) {
      if (Norm(ValuesOf(rollout.gradient, entry)) > 1e-9 * rollout.gradient.Norm()) {
        coverage.nonzero_gradients.insert(plan.graph->gradient[entry].name);
      }
    }
    ASSERT_OK(snapshot.weights.parameters.DecayAndAdd(1, rollout.gradient,
                                                      0.1 / (1 + rollout.gradient.Norm())));
    snapshot.weights.normalizer.Merge(rollout.statistics);
    snapshot.steps += log.size();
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
