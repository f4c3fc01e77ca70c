#include "worker/algorithms/traces/shard.h"

#include <array>
#include <cmath>
#include <utility>
#include <vector>

#include "core/base/status_macros.h"
#include "core/base/vectorize.h"
#include "worker/algorithms/traces/saved_traces.h"
#include "worker/algorithms/traces/settings.h"
#include "worker/phase_clock.h"
#include "worker/rollout/collector.h"

namespace eligo::traces {
namespace {

template <typename Real>
class TraceShard final : public Shard {
 public:
  TraceShard(std::shared_ptr<const JobSetup> setup, int index)
      : setup_(std::move(setup)),
        rule_(RuleOf(setup_->spec.actor_critic())),
        envs_(setup_->config.envs),
        samples_(envs_ * setup_->config.steps),
        collector_(*setup_, index, rule_.gamma, rule_.intensity_decay),
        values_(samples_),
        bootstrap_values_(samples_ + envs_),
        td_errors_(samples_),
        objectives_(samples_) {
    heads_[kActor].output_gradient.resize(samples_ * setup_->graph.policy_size());
    heads_[kCritic].output_gradient.resize(samples_, rule_.critic_weight);
    for (HeadBuffers& head : heads_) {
      head.gradient_coefficient.resize(samples_ + envs_, Coefficients<Real>().gradient);
      head.carry_coefficient.resize(samples_ + envs_, Coefficients<Real>().carry);
    }
  }

  absl::Status Start(const Buffer& saved) {
    ELIGO_RETURN_IF_ERROR(collector_.Open());
    ELIGO_ASSIGN_OR_RETURN(traces_, collector_.player().network().MakeTraces(LayoutOf(*setup_)));
    return collector_.Start(saved, [&](Sections& sections, std::span<const uint8_t> abandoned) {
      return ReadTraces(*setup_, sections, abandoned, [&](std::string_view bytes) {
        return traces_->Restore(ValuesIn<Real>(bytes));
      });
    });
  }

  absl::StatusOr<RoundResult> Run(const Snapshot& snapshot) override {
    const FlushSubnormals flush;
    const v1::ActorCriticSpec& spec = setup_->spec.actor_critic();
    RoundResult result = {.gradient = TensorList::Uninitialized(setup_->graph.gradient)};
    ELIGO_RETURN_IF_ERROR(collector_.Collect(
        snapshot, {.temperature = setup_->Scheduled(spec.temperature(), snapshot.steps)}, result));
    if (collector_.began_stage()) {
      ELIGO_RETURN_IF_ERROR(traces_->Restore(std::vector<Real>(envs_ * LayoutOf(*setup_).size)));
    }
    ELIGO_RETURN_IF_ERROR(Criticize());
    PhaseClock::Enter(Phase::kBackward);
    FindActorGradient(setup_->Scheduled(spec.entropy_weight(), snapshot.steps), result.report);
    ELIGO_RETURN_IF_ERROR(traces_->Learn({TermsOf(kActor), TermsOf(kCritic)}, result.gradient));
    ELIGO_RETURN_IF_ERROR(collector_.Imitate(snapshot, samples_, result));
    if (MeasuresTraces(*setup_, snapshot.steps)) {
      ELIGO_ASSIGN_OR_RETURN(const double sum, traces_->SquareSum());
      ReportFigure(kTraceFigure, {sum, 1.0 * setup_->config.envs}, result.report);
    }
    PhaseClock::Enter(Phase::kAggregation);
    return result;
  }

  absl::StatusOr<Buffer> Save(Spool* spool) const override {
    const auto write = [this](std::span<std::byte> bytes) {
      return traces_->Save({reinterpret_cast<Real*>(bytes.data()), bytes.size() / sizeof(Real)});
    };
    return collector_.Save({WriteTraces(*setup_, write)}, spool);
  }

  int abandoned_episodes() const override { return collector_.abandoned_episodes(); }

 private:
  struct HeadBuffers {
    std::vector<Real> output_gradient;
    // With one more step, for those after the rollout.
    std::vector<Real> gradient_coefficient;
    std::vector<Real> carry_coefficient;
  };

  absl::Status Criticize() {
    const Player<Real>& player = collector_.player();
    const std::span<const Real> observations = player.bootstrap_observations();
    const std::span<Real> bootstrap =
        std::span(bootstrap_values_).first(observations.size() / setup_->graph.observation_size());
    ELIGO_RETURN_IF_ERROR(
        player.network().Values(observations, player.bootstrap_states(), bootstrap));
    ELIGO_RETURN_IF_ERROR(player.network().SetEndings(player.endings()));
    ELIGO_RETURN_IF_ERROR(player.network().BatchValues(values_));
    return collector_.ComputeTdErrors(values_, bootstrap, td_errors_);
  }

  void FindActorGradient(Real entropy_weight, v1::RolloutReport& report) {
    const std::span<const Real> intensities = collector_.intensities();
    double td_error_sum = 0;
    for (size_t i = 0; i < samples_; ++i) {
      td_error_sum += std::abs(td_errors_[i]);
      objectives_[i] = ActorObjective(intensities[i], entropy_weight, td_errors_[i]);
    }
    const double entropy_sum =
        collector_.player().distribution().Gradient(objectives_, heads_[kActor].output_gradient);
    ReportFigure(kTdErrorFigure, {td_error_sum, 1.0 * samples_}, report);
    ReportFigure(kEntropyFigure, {entropy_sum, 1.0 * samples_}, report);
  }

  HeadTerms<Real> TermsOf(Head head) {
    auto& [output_gradient, gradient, carry] = heads_[head];
    const std::span<const Ending> endings = collector_.player().endings();
    const Real decay = rule_.decay[head];
    for (size_t i = samples_; i-- > 0;) {
      const Coefficients<Real> next = {gradient[i + envs_], carry[i + envs_]};
      const Coefficients<Real> now = next.Before(td_errors_[i], endings[i], decay);
      gradient[i] = now.gradient;
      carry[i] = now.carry;
    }
    return {output_gradient, std::span(gradient).first(samples_), std::span(carry).first(samples_)};
  }

  const std::shared_ptr<const JobSetup> setup_;
  const Rule rule_;
  const size_t envs_;
  const size_t samples_;  // In a rollout.
  Collector<Real> collector_;
  std::unique_ptr<Traces<Real>> traces_;

  // Room for one rollout, each [steps, envs].
  std::vector<Real> values_;
  std::vector<Real> bootstrap_values_;
  std::vector<Real> td_errors_;
  std::vector<Objective<Real>> objectives_;
  std::array<HeadBuffers, kHeads> heads_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Shard>> StartShard(std::shared_ptr<const JobSetup> setup, int index,
                                                  const Buffer& state) {
  return WithReal(setup->graph.parameters.type(),
                  [&]<typename Real>(Real) -> absl::StatusOr<std::unique_ptr<Shard>> {
                    auto shard = std::make_unique<TraceShard<Real>>(std::move(setup), index);
                    ELIGO_RETURN_IF_ERROR(shard->Start(state));
                    return shard;
                  });
}

double EstimateShard(const JobSetup& setup) {
  return WithReal(setup.graph.parameters.type(), [&]<typename Real>(Real) {
    const double per_sample = sizeof(Real) * (setup.graph.policy_size() + 11.0);
    return Collector<Real>::EstimateMemory(setup) + setup.graph.gradient.bytes() +
           setup.config.envs * (setup.config.steps + 1.0) * per_sample;
  });
}

}  // namespace eligo::traces
