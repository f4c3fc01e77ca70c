#include "worker/backends/torch/model_traces.h"

#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>

#include <utility>

namespace eligo::torch_backend {

ModelTraces::ModelTraces(Model& model, TraceLayout layout)
    : model_(model), layout_(std::move(layout)) {
  const Manifest& learned = model.graph().gradient;
  for (int entry = 0; entry < std::ssize(layout_.offsets); ++entry) {
    for (const int64_t offset : layout_.offsets[entry]) {
      if (offset == kNone || traces_.contains(offset)) continue;
      traces_[offset] = {at::zeros({model.config().envs, learned.size(entry)}, model.options()),
                         model.KernelOf(entry)};
    }
  }
  for (const auto& [node, first] : layout_.sensitivities) {
    int64_t offset = first;
    const auto add = [&](int entry) {
      Trace& trace = traces_[offset];
      offset += learned.size(entry);
      trace = {.values = at::zeros({model.config().envs, learned.size(entry)}, model.options()),
               .is_sensitivity = true};
      return trace.values.view(Batched(-1, learned[entry].shape));
    };
    const Node& gates = model.graph().GatesOf(node);
    sensitivities_[node] = {add(gates.weight), add(gates.bias)};
  }
}

void ModelTraces::Learn(Model::OutputGradients output_gradients,
                        const std::array<TraceCoefficients, kHeads>& coefficients) {
  if (!layout_.equal_decay && !layout_.carried) {
    // Nothing is carried, so each head's coefficients can go into the gradient at its output.
    for (const Head head : {kActor, kCritic}) {
      output_gradients[head] =
          output_gradients[head].mul(coefficients[head].gradient.reshape({-1, 1}));
    }
    return model_.Backward(output_gradients);
  }
  const auto pass = [&](Model::Heads heads, Head of_coefficients) {
    model_.AddBackward(heads, output_gradients, coefficients[of_coefficients], CarriedFor(heads));
  };
  model_.BeginGradient();
  if (layout_.equal_decay) {
    pass(kBothHeads, kActor);
  } else {
    pass(kActorOnly, kActor);
    pass(kCriticOnly, kCritic);
  }
  for (const auto& [node, sensitivities] : sensitivities_)
    sensitivities.Move(model_.RecordedCall(node));
  model_.EndGradient();
}

void ModelTraces::Save(std::span<std::byte> traces) const {
  for (const auto& [offset, trace] : traces_) {
    const auto& [values, kernel, is_sensitivity] = trace;
    Columns(traces.data(), offset, values)
        .copy_(kernel ? KernelsToStoredOrder(*kernel, values) : values);
  }
}

void ModelTraces::Restore(std::span<const std::byte> traces) {
  for (const auto& [offset, trace] : traces_) {
    const auto& [values, kernel, is_sensitivity] = trace;
    values.copy_(Columns(traces.data(), offset, values));
    if (kernel) values.copy_(KernelsToWorkingOrder(*kernel, values));
  }
}

at::Tensor ModelTraces::SquareSum() const {
  at::Tensor sum = at::zeros({}, model_.options().dtype(at::kDouble));
  // Row by row first, so that no copy of a trace is made.
  for (const auto& [offset, trace] : traces_) {
    if (!trace.is_sensitivity) sum.add_(trace.values.norm(2, 1).to(at::kDouble).square().sum());
  }
  return sum;
}

at::Tensor ModelTraces::Columns(const std::byte* saved, int64_t offset,
                                const at::Tensor& trace) const {
  return at::from_blob(const_cast<std::byte*>(saved), {trace.size(0), layout_.size},
                       trace.scalar_type())
      .narrow(1, offset, trace.size(1));
}

Model::Carried ModelTraces::CarriedFor(Model::Heads heads) const {
  Model::Carried carried = {.sensitivities = sensitivities_};
  for (int entry = 0; entry < std::ssize(layout_.offsets); ++entry) {
    for (const Head head : {kActor, kCritic}) {
      const int64_t offset = layout_.offsets[entry][head];
      if (heads[head] && offset != kNone) carried.traces[entry] = traces_.at(offset).values;
    }
  }
  return carried;
}

}  // namespace eligo::torch_backend
