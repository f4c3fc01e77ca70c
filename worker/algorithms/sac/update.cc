#include "worker/algorithms/sac/update.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/status_macros.h"
#include "worker/phase_clock.h"

namespace eligo::sac {
namespace {

constexpr char kValueFigure[] = "sac/value";
constexpr char kClippedTargetsFigure[] = "sac/clipped_targets";
constexpr char kAlphaFigure[] = "sac/alpha";
constexpr char kChoiceAlphaFigure[] = "sac/alpha_discrete";

size_t JointRows(const JobSetup& setup, size_t size) {
  return setup.spec.sac().batch_norm() ? 2 * size : size;
}

NetworkConfig BatchOfRows(const JobSetup& setup, size_t rows) {
  return {.envs = static_cast<int>(rows), .steps = 1, .device = setup.config.device};
}

}  // namespace

template <typename Real>
Update<Real>::Update(const JobSetup& setup, size_t size)
    : setup_(setup),
      model_(*setup.graph.soft),
      shape_(model_.shape),
      size_(size),
      joint_(JointRows(setup, size)),
      actions_(setup.task, setup.spec.sac(), size),
      judgements_(shape_, size),
      policy_(size * setup.graph.policy_size()),
      feature_rows_(joint_ * shape_.features),
      inputs_(2 * size * shape_.input()),
      input_gradient_(joint_ * shape_.input()),
      outputs_(joint_ * shape_.output()),
      mixture_(shape_.atoms),
      targets_(size * shape_.atoms),
      target_means_(size),
      values_(shape_.options) {}

template <typename Real>
double Update<Real>::EstimateMemory(const JobSetup& setup, size_t size) {
  const SoftModel& model = *setup.graph.soft;
  const auto network = [&](const Graph& graph, size_t rows) {
    return setup.backend.EstimateMemory(graph, BatchOfRows(setup, rows));
  };
  const size_t joint = JointRows(setup, size);
  const double per_sample =
      6.0 * model.shape.input() + 4.0 * model.shape.output() + 6.0 * setup.graph.policy_size();
  return sizeof(Real) * per_sample * size + setup.graph.parameters.bytes() +
         network(model.actor, size) + network(model.judge, size) + network(model.twins, joint) +
         network(model.target_twins, joint) +
         network(model.features, joint) * (model.target_features ? 2 : 1);
}

template <typename Real>
absl::Status Update<Real>::Open() {
  const auto make = [&](const Graph& graph, size_t rows) {
    return setup_.backend.MakeNetwork<Real>(graph, BatchOfRows(setup_, rows));
  };
  ELIGO_ASSIGN_OR_RETURN(actor_, make(model_.actor, size_));
  ELIGO_ASSIGN_OR_RETURN(features_, make(model_.features, joint_));
  if (model_.target_features) {
    ELIGO_ASSIGN_OR_RETURN(target_features_, make(*model_.target_features, joint_));
  }
  ELIGO_ASSIGN_OR_RETURN(twins_, make(model_.twins, joint_));
  ELIGO_ASSIGN_OR_RETURN(target_twins_, make(model_.target_twins, joint_));
  ELIGO_ASSIGN_OR_RETURN(judge_, make(model_.judge, size_));
  return absl::OkStatus();
}

template <typename Real>
absl::Status Update<Real>::SetParameters(const TensorList& parameters, bool with_actor) {
  PhaseClock::Enter(Phase::kForward);
  if (parameters.buffer().bytes().data() != parameters_.bytes().data()) {
    // Holding them makes the optimiser copy them, which pays only if another shard comes next.
    if (setup_.spec.rollout().shards() > 1) parameters_ = parameters.buffer();
    judge_has_them_ = false;
    const std::span<const Real> log_alpha = parameters.Values<Real>(model_.log_alpha);
    alpha_ = {std::exp(double{log_alpha[kAmounts]}), std::exp(double{log_alpha[kChoices]})};
    for (const auto* network : {&twins_, &target_twins_, &features_, &target_features_, &actor_}) {
      if (*network != nullptr) ELIGO_RETURN_IF_ERROR((*network)->SetParameters(parameters));
    }
  }
  if (!with_actor || std::exchange(judge_has_them_, true)) return absl::OkStatus();
  return judge_->SetParameters(parameters);
}

template <typename Real>
absl::Status Update<Real>::Act(const Batch& batch, bool successors, RandomStream& random) {
  const auto half = [&](auto rows) {
    return rows.subspan(successors ? rows.size() / 2 : 0, rows.size() / 2);
  };
  ELIGO_RETURN_IF_ERROR(actor_->Unroll(half(batch.observations), {}, policy_, {}));
  actions_.Draw(policy_, half(std::span(batch.replayed.masks)), random);
  PutActions(successors ? size_ : 0, actions_.amounts(), actions_.choices(), batch.judged);
  return absl::OkStatus();
}

template <typename Real>
template <typename Amount>
void Update<Real>::PutActions(size_t first_row, std::span<const Amount> amounts,
                              std::span<const int32_t> choices, std::span<const uint32_t> judged) {
  const size_t count = choices.size() / size_;
  for (size_t row = 0; row < size_; ++row) {
    Real* const action = inputs_.data() + (first_row + row) * shape_.input() + shape_.features;
    Real* const one_hots =
        std::copy_n(amounts.data() + row * shape_.amounts, shape_.amounts, action);
    std::fill_n(one_hots, shape_.one_hots, 0);
    for (size_t choice = 0; choice < count; ++choice) {
      if (choice != judged[row])
        one_hots[actions_.OptionsOf(choice).first + choices[row * count + choice]] = 1;
    }
  }
}

template <typename Real>
absl::Status Update<Real>::PutFeatures(Network<Real>& features, const Batch& batch,
                                       size_t first_row) {
  const size_t width = setup_.graph.observation_size();
  ELIGO_RETURN_IF_ERROR(features.Unroll(
      batch.observations.subspan(first_row * width, joint_ * width), {}, feature_rows_, {}));
  for (size_t row = 0; row < joint_; ++row) {
    std::copy_n(&feature_rows_[row * shape_.features], shape_.features,
                &inputs_[(first_row + row) * shape_.input()]);
  }
  return absl::OkStatus();
}

template <typename Real>
absl::Status Update<Real>::Judge(Network<Real>& twins, size_t first_row, size_t rows,
                                 size_t first_judged) {
  const std::span<Real> outputs = std::span(outputs_).first(rows * shape_.output());
  ELIGO_RETURN_IF_ERROR(
      twins.Unroll(std::span(inputs_).subspan(first_row * shape_.input(), rows * shape_.input()),
                   {}, outputs, {}));
  judgements_.Read(
      outputs.subspan((first_judged - first_row) * shape_.output(), size_ * shape_.output()));
  return absl::OkStatus();
}

template <typename Real>
absl::Status Update<Real>::ForCritics(const Batch& batch, RandomStream random,
                                      RoundResult& result) {
  ELIGO_RETURN_IF_ERROR(Act(batch, /*successors=*/true, random));
  PutActions<float>(0, batch.replayed.amounts, batch.replayed.choices, batch.judged);

  const size_t first_target = 2 * size_ - joint_;
  ELIGO_RETURN_IF_ERROR(
      PutFeatures(target_features_ ? *target_features_ : *features_, batch, first_target));
  ELIGO_RETURN_IF_ERROR(Judge(*target_twins_, first_target, joint_, size_));
  FindTargets(batch, result);

  if (target_features_ || first_target > 0)
    ELIGO_RETURN_IF_ERROR(PutFeatures(*features_, batch, 0));
  ELIGO_RETURN_IF_ERROR(Judge(*twins_, 0, joint_, 0));
  PhaseClock::Enter(Phase::kBackward);
  return FitTargets(batch, result);
}

template <typename Real>
void Update<Real>::FindTargets(const Batch& batch, RoundResult& result) {
  double outside = 0;
  double entropy = 0;
  for (size_t row = 0; row < size_; ++row) {
    const double discount = batch.replayed.terminated[row] ? 0 : setup_.spec.sac().gamma();
    const ByPart& surplus = actions_.surplus(row);
    const double bonus =
        alpha_[kAmounts] * surplus[kAmounts] + alpha_[kChoices] * surplus[kChoices];
    const double shift = batch.replayed.rewards[row] / batch.value_unit + discount * bonus;
    std::ranges::fill(mixture_, 0);
    double mean = 0;
    const auto [first, end] = actions_.OptionsOf(batch.judged[row]);
    for (size_t option = first; option < end; ++option) {
      const size_t verdict = judgements_.Lower(row, option);
      const auto probability = static_cast<Real>(actions_.probability(row, option));
      mean += probability * judgements_.mean(verdict);
      const std::span<const Real> shares = judgements_.shares(verdict);
      for (size_t i = 0; i < shares.size(); ++i) mixture_[i] += probability * shares[i];
    }
    target_means_[row] = shift + discount * mean;
    entropy += actions_.entropy(row);
    if (shape_.atoms == 1) continue;
    outside += Project<Real>(mixture_, shift, discount,
                             std::span(targets_).subspan(row * shape_.atoms, shape_.atoms));
  }
  ReportFigure(kEntropyFigure, {entropy, 1.0 * size_}, result.report);
  if (shape_.atoms > 1) ReportFigure(kClippedTargetsFigure, {outside, 1.0 * size_}, result.report);
}

template <typename Real>
absl::Status Update<Real>::FitTargets(const Batch& batch, RoundResult& result) {
  const std::vector<int32_t>& choices = batch.replayed.choices;
  const size_t count = choices.size() / size_;
  std::ranges::fill(outputs_, 0);
  double value = 0;
  double td_error = 0;
  for (size_t row = 0; row < size_; ++row) {
    const size_t choice = batch.judged[row];
    const size_t option =
        count == 0 ? 0 : actions_.OptionsOf(choice).first + choices[row * count + choice];
    for (const size_t twin : {0, 1}) {
      const size_t verdict = judgements_.Verdict(row, twin, option);
      const double error = target_means_[row] - judgements_.mean(verdict);
      value += judgements_.mean(verdict);
      td_error += std::abs(error);
      if (shape_.atoms == 1) outputs_[verdict] = error;
      const std::span<const Real> shares = judgements_.shares(verdict);
      std::transform(shares.begin(), shares.end(), &targets_[row * shape_.atoms],
                     &outputs_[verdict * shape_.atoms],
                     [](Real own, Real target) { return target - own; });
    }
  }
  if (!std::isfinite(td_error)) {
    return absl::OutOfRangeError(
        "training diverged: a critic's target is not finite; try a lower optimizer.learning_rate");
  }
  ReportFigure(kValueFigure, {value * batch.value_unit, 2.0 * size_}, result.report);
  ReportFigure(kTdErrorFigure, {td_error, 2.0 * size_}, result.report);

  ELIGO_RETURN_IF_ERROR(twins_->Backward({outputs_}, result.gradient));
  for (const int entry : model_.upkeep.statistics()) {  // They are sums over both halves.
    for (Real& sum : result.gradient.MutableValues<Real>(entry)) sum /= 2;
  }
  if (!target_features_) return absl::OkStatus();
  ELIGO_RETURN_IF_ERROR(twins_->InputGradient(input_gradient_));
  for (size_t row = 0; row < joint_; ++row) {
    std::copy_n(&input_gradient_[row * shape_.input()], shape_.features,
                &feature_rows_[row * shape_.features]);
  }
  return features_->Backward({feature_rows_}, result.gradient);
}

template <typename Real>
absl::Status Update<Real>::ForActor(const Batch& batch, RandomStream random, RoundResult& result) {
  PhaseClock::Enter(Phase::kForward);
  ELIGO_RETURN_IF_ERROR(Act(batch, /*successors=*/false, random));
  ELIGO_RETURN_IF_ERROR(Judge(*judge_, 0, size_, 0));

  PhaseClock::Enter(Phase::kBackward);
  if (shape_.amounts > 0) {
    const std::span<Real> slopes = std::span(outputs_).first(size_ * shape_.output());
    std::ranges::fill(slopes, 0);
    for (size_t row = 0; row < size_; ++row) {
      const auto [first, end] = actions_.OptionsOf(batch.judged[row]);
      for (size_t option = first; option < end; ++option) {
        judgements_.WriteMeanSlope(judgements_.Lower(row, option),
                                   actions_.probability(row, option), slopes);
      }
    }
    ELIGO_RETURN_IF_ERROR(judge_->Backward({slopes}, result.gradient));
    ELIGO_RETURN_IF_ERROR(
        judge_->InputGradient(std::span(input_gradient_).first(size_ * shape_.input())));
  }

  const size_t policy_size = policy_.size() / size_;
  ByPart surplus = {};
  for (size_t row = 0; row < size_; ++row) {
    const auto [first, end] = actions_.OptionsOf(batch.judged[row]);
    for (size_t option = first; option < end; ++option) {
      values_[option - first] = judgements_.mean(judgements_.Lower(row, option));
    }
    actions_.Gradient(
        row, batch.judged[row], values_,
        std::span(input_gradient_).subspan(row * shape_.input() + shape_.features, shape_.amounts),
        alpha_, std::span(policy_).subspan(row * policy_size, policy_size));
    for (const int part : {kAmounts, kChoices}) surplus[part] += actions_.surplus(row)[part];
  }
  const std::span<Real> at_log_alpha = result.gradient.MutableValues<Real>(model_.log_alpha);
  for (const int part : {kAmounts, kChoices}) at_log_alpha[part] = -surplus[part];
  if (shape_.amounts > 0) ReportFigure(kAlphaFigure, {alpha_[kAmounts], 1}, result.report);
  if (setup_.task.has_discrete())
    ReportFigure(kChoiceAlphaFigure, {alpha_[kChoices], 1}, result.report);
  return actor_->Backward({policy_}, result.gradient);
}

template class Update<float>;
template class Update<double>;

}  // namespace eligo::sac
