#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <map>
#include <span>

#include "worker/backends/torch/model.h"
#include "worker/network/trace_layout.h"

namespace eligo::torch_backend {

// A model's traces, on its device: what Traces does, on tensors. Only saving and restoring wait for
// the device. Call it within Guarded.
class ModelTraces {
 public:
  // The model must have been allocated, and must outlive this.
  ModelTraces(Model& model, TraceLayout layout);

  // Moves the traces on, and overwrites the model's gradient.
  void Learn(Model::OutputGradients output_gradients,
             const std::array<TraceCoefficients, kHeads>& coefficients);

  void Save(std::span<std::byte> traces) const;
  void Restore(std::span<const std::byte> traces);
  at::Tensor SquareSum() const;

 private:
  struct Trace {
    at::Tensor values;              // [envs, size]
    const Shape* kernel = nullptr;  // If it is of a conv2d's weight.
    bool is_sensitivity = false;
  };

  // Where one trace lies in the saved form.
  at::Tensor Columns(const std::byte* saved, int64_t offset, const at::Tensor& trace) const;
  // What a pass over these heads takes.
  Model::Carried CarriedFor(Model::Heads heads) const;

  Model& model_;
  const TraceLayout layout_;
  std::map<int64_t, Trace> traces_;             // By offset in the layout.
  std::map<int, Sensitivities> sensitivities_;  // By node, views of some of those.
};

}  // namespace eligo::torch_backend
