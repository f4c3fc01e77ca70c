#include "worker/starting/policy_teacher.h"

#include <algorithm>
#include <utility>

#include "core/base/status_macros.h"
#include "core/job/actions.h"
#include "worker/envs/widths.h"
#include "worker/rollout/distribution.h"
#include "worker/rollout/standardizer.h"
#include "worker/starting/warm_start.h"

namespace eligo {
namespace {

template <typename Real>
class PolicyTeacher final : public Teacher {
 public:
  PolicyTeacher(std::shared_ptr<const Policy> policy, int rows)
      : policy_(std::move(policy)),
        widths_(policy_->task),
        rows_(rows),
        standardizer_(policy_->weights.normalizer.observations,
                      policy_->spec.normalize().version()),
        inputs_(rows * widths_.observation),
        distribution_(
            Distribution<Real>::Create(policy_->task, {.count = rows}, 1,
                                       ActionUnitsOf(policy_->task, policy_->spec.normalize()),
                                       /*squashed=*/policy_->spec.has_sac())) {}

  absl::Status Open() {
    v1::JobSpec spec = policy_->spec;
    spec.mutable_execution()->set_backend(v1::BACKEND_AUTO);
    ELIGO_ASSIGN_OR_RETURN(const JobSetup setup, JobSetup::Create(spec, policy_->task, "cpu", {}));
    ELIGO_ASSIGN_OR_RETURN(network_, setup.backend.MakeNetwork<Real>(setup.graph, {.envs = rows_}));
    outputs_.resize(rows_ * setup.graph.policy_size());
    ELIGO_ASSIGN_OR_RETURN(const Weights weights, setup.Arrange(policy_->weights));
    return network_->SetParameters(weights.parameters);
  }

  absl::Status Label(Lessons& lessons, size_t first, uint32_t /*seed*/) override {
    standardizer_.Apply(
        std::span(lessons.observations).subspan(first * widths_.observation, inputs_.size()),
        std::span(inputs_));
    ELIGO_RETURN_IF_ERROR(network_->Act(0, inputs_, {}, outputs_));
    const Actions actions = distribution_->Choose(
        {{.greedy = true}}, outputs_,
        std::span(lessons.masks).subspan(first * widths_.mask, rows_ * widths_.mask));
    std::ranges::copy(actions.discrete, lessons.choices.begin() + first * widths_.choices);
    std::ranges::copy(actions.continuous, lessons.amounts.begin() + first * widths_.amounts);
    return absl::OkStatus();
  }

 private:
  const std::shared_ptr<const Policy> policy_;
  const Widths widths_;
  const int rows_;
  const Standardizer standardizer_;
  std::vector<Real> inputs_;
  std::vector<Real> outputs_;
  std::unique_ptr<Distribution<Real>> distribution_;
  std::unique_ptr<Network<Real>> network_;
};

}  // namespace

TeacherFactory PolicyTeachers(const JobSetup& setup, std::string_view file) {
  absl::StatusOr<Policy> parsed = ParsePolicy(file);
  if (!parsed.ok() || !IsOtherActor(setup.spec, setup.graph, *parsed)) return nullptr;
  if (parsed->task.has_discrete()) {
    parsed->task.mutable_discrete()->set_masked(setup.task.discrete().masked());
  }
  return [policy = std::make_shared<const Policy>(*std::move(parsed))](int steps, int envs) {
    return WithReal(policy->weights.parameters.manifest().type(),
                    [&]<typename Real>(Real) -> absl::StatusOr<std::unique_ptr<Teacher>> {
                      auto teacher = std::make_unique<PolicyTeacher<Real>>(policy, steps * envs);
                      ELIGO_RETURN_IF_ERROR(Annotate(teacher->Open(), "model.init_from"));
                      return teacher;
                    });
  };
}

}  // namespace eligo
