// The backend that runs every operation, on any device, for rollouts that the CPU plays.
//
// Act computes the actor alone and keeps only the observations. BatchValues then runs the whole
// graph once over the rollout, in the order that the traces need: environment after environment.
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

#include "core/base/status_macros.h"
#include "worker/backends/torch/guard.h"
#include "worker/backends/torch/model.h"
#include "worker/backends/torch/model_traces.h"
#include "worker/backends/torch/module.h"

namespace eligo::torch_backend {
namespace {

using at::Tensor;

template <typename Real>
constexpr at::ScalarType kScalarType = c10::CppTypeToScalarType<Real>::value;

// Always a copy: MKL's last bits can depend on the alignment of what it reads.
template <typename Real>
Tensor CopyIn(const Model& model, std::span<const Real> values) {
  Tensor tensor = at::empty({std::ssize(values)}, kScalarType<Real>);
  std::ranges::copy(values, tensor.data_ptr<Real>());
  return tensor.to(model.options());
}

template <typename Real>
void CopyOut(const Tensor& tensor, std::span<Real> values) {
  std::copy_n(tensor.contiguous().cpu().const_data_ptr<Real>(), values.size(), values.data());
}

// [steps, envs, n] → [envs, steps, n]
template <typename Real>
Tensor ByEnvironment(const Model& model, std::span<const Real> values) {
  const NetworkConfig& config = model.config();
  return CopyIn(model, values).view({config.steps, config.envs, -1}).transpose(0, 1).contiguous();
}

// [envs·steps, n] → [steps, envs, n]
template <typename Real>
void CopyOutByStep(const Model& model, const Tensor& samples, std::span<Real> values) {
  const NetworkConfig& config = model.config();
  if (!values.empty())
    CopyOut(samples.reshape({config.envs, config.steps, -1}).transpose(0, 1), values);
}

template <typename Real>
class TorchTraces final : public Traces<Real> {
 public:
  TorchTraces(Model& model, const TraceLayout& layout) : model_(model), traces_(model, layout) {}

  absl::Status Learn(const std::array<HeadTerms<Real>, kHeads>& terms,
                     TensorList& gradient) override {
    const auto learn = [&] {
      Model::OutputGradients output_gradients;
      std::array<TraceCoefficients, kHeads> coefficients;
      for (const Head head : {kActor, kCritic}) {
        output_gradients[head] = ByEnvironment(model_, terms[head].output_gradient).flatten(0, 1);
        coefficients[head] = {
            .gradient = ByEnvironment(model_, terms[head].gradient_coefficient).squeeze(2),
            .carry = ByEnvironment(model_, terms[head].carry_coefficient).squeeze(2)};
      }
      traces_.Learn(output_gradients, coefficients);
      CopyOut(model_.gradient(), gradient.MutableValues<Real>());
    };
    return Guarded(learn, model_.running());
  }

  absl::Status Save(std::span<Real> traces) const override {
    return Guarded([&] { traces_.Save(std::as_writable_bytes(traces)); });
  }

  absl::Status Restore(std::span<const Real> traces) override {
    return Guarded([&] { traces_.Restore(std::as_bytes(traces)); });
  }

  absl::StatusOr<double> SquareSum() const override {
    double sum = 0;
    ELIGO_RETURN_IF_ERROR(Guarded([&] { sum = traces_.SquareSum().template item<double>(); }));
    return sum;
  }

 private:
  Model& model_;
  ModelTraces traces_;
};

template <typename Real>
class TorchNetwork final : public Network<Real> {
 public:
  TorchNetwork(const Graph& graph, const NetworkConfig& config)
      : model_(graph, config), config_(model_.config()), width_(graph.observation_size()) {}

  absl::Status Allocate() {
    return Guard([&] {
      model_.Allocate();
      observations_ = at::zeros({config_.envs, config_.steps, width_}, kScalarType<Real>);
    });
  }

  absl::Status SetParameters(const TensorList& parameters) override {
    const std::span<const Real> values = parameters.buffer().As<Real>();
    return Guard([&] {
      model_.SetParameters(
          at::from_blob(const_cast<Real*>(values.data()), {std::ssize(values)}, kScalarType<Real>));
    });
  }

  absl::Status Act(int step, std::span<const Real> observations, std::span<Real> states,
                   std::span<Real> policy) override {
    unrolled_ = false;
    return Guard([&] {
      Real* record = observations_.template data_ptr<Real>() + step * width_;
      for (int64_t env = 0; env < config_.envs; ++env) {
        std::copy_n(&observations[env * width_], width_, record + env * config_.steps * width_);
      }
      if (step == 0) first_states_ = States(states);
      const Tensor moving = States(states);
      CopyOut(model_.Policy(CopyIn(model_, observations), moving), policy);
      if (moving.defined()) CopyOut(moving, states);
    });
  }

  absl::Status SetEndings(std::span<const Ending> endings) override {
    if (model_.graph().state_size == 0) return absl::OkStatus();
    return Guard([&] {
      ended_ = at::from_blob(const_cast<Ending*>(endings.data()), {config_.steps, config_.envs, 1},
                             at::kByte)
                   .ne(0)
                   .transpose(0, 1)
                   .to(model_.options().device());
    });
  }

  absl::Status Unroll(std::span<const Real> observations, std::span<const Real> first_states,
                      std::span<Real> policy, std::span<Real> later_states) override {
    unrolled_ = true;
    return Guard([&] {
      model_.Record(ByEnvironment(model_, observations), States(first_states), ended_);
      CopyOutByStep(model_, model_.RecordedPolicy(), policy);
      CopyOutByStep(model_, model_.RecordedStates(), later_states);
    });
  }

  absl::Status Values(std::span<const Real> observations, std::span<const Real> states,
                      std::span<Real> values) override {
    if (values.empty()) return absl::OkStatus();
    return Guard(
        [&] { CopyOut(model_.Values(CopyIn(model_, observations), States(states)), values); });
  }

  absl::Status BatchValues(std::span<Real> values) override {
    return Guard([&] {
      if (!unrolled_) model_.Record(observations_.to(model_.options()), first_states_, ended_);
      CopyOutByStep(model_, model_.RecordedValues(), values);
    });
  }

  absl::Status Backward(const std::array<std::span<const Real>, kHeads>& output_gradients,
                        TensorList& gradient) override {
    return Guard([&] {
      Model::OutputGradients by_head;
      for (const Head head : {kActor, kCritic}) {
        if (output_gradients[head].empty()) continue;
        by_head[head] = ByEnvironment(model_, output_gradients[head]).flatten(0, 1);
      }
      model_.Backward(by_head);
      const Tensor values = model_.gradient().cpu();
      const Manifest& own = model_.graph().gradient;
      for (int entry = 0; entry < own.entries(); ++entry) {
        std::copy_n(values.const_data_ptr<Real>() + own.offset(entry), own.size(entry),
                    gradient.MutableValues<Real>(entry).begin());
      }
    });
  }

  absl::Status InputGradient(std::span<Real> gradient) override {
    return Guard([&] { CopyOut(model_.input_gradient(), gradient); });
  }

  absl::StatusOr<std::unique_ptr<Traces<Real>>> MakeTraces(const TraceLayout& layout) override {
    std::unique_ptr<Traces<Real>> traces;
    ELIGO_RETURN_IF_ERROR(
        Guard([&] { traces = std::make_unique<TorchTraces<Real>>(model_, layout); }));
    return traces;
  }

 private:
  absl::Status Guard(absl::FunctionRef<void()> work) const {
    return Guarded(work, model_.running());
  }

  Tensor States(std::span<const Real> states) const {
    const int64_t size = model_.graph().state_size;
    return size == 0 ? Tensor() : CopyIn(model_, states).view({-1, size});
  }

  Model model_;
  const NetworkConfig& config_;
  const int64_t width_;
  Tensor observations_;  // [envs, steps, width]
  Tensor first_states_;  // These two are on the device.
  Tensor ended_;
  bool unrolled_ = false;  // Whether the model has recorded this pass already.
};

template <typename Real>
absl::StatusOr<std::unique_ptr<Network<Real>>> MakeNetwork(const Graph& graph,
                                                           const NetworkConfig& config) {
  auto network = std::make_unique<TorchNetwork<Real>>(graph, config);
  ELIGO_RETURN_IF_ERROR(network->Allocate());
  return network;
}

}  // namespace

ELIGO_EXPORT const TorchNetworks kEligoTorchNetworks = {
    {&MakeNetwork<float>, &MakeNetwork<double>}};

}  // namespace eligo::torch_backend
