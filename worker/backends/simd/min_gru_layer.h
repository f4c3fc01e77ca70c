// The recurrence of `min_gru`, and its sensitivities (docs/memory.md).
#pragma once

#include <array>
#include <span>
#include <vector>

#include "worker/backends/simd/layers.h"

namespace eligo::simd {

class MinGruLayer final : public Layer {
 public:
  // `gates` is the output of a wide dense layer on `in`, with the tensors of `linear`.
  MinGruLayer(Workspace& workspace, const op::MinGru& operation, const Node& linear, Value& gates,
              Value& in, Value& out);

  // These take a row of the model's state for each sample, and touch this layer's part of it.
  void SetStates(const Batch& batch, In states);
  void GetStates(const Batch& batch, Out states);

  void Forward(const Batch& batch) override;
  // The output's errors must be weighted already, since those of different steps meet here.
  void Backward(const Chunk& chunk) override;

  // From now on it keeps sensitivities, which lie at that offset of a TraceLayout.
  void AddSensitivities(int64_t offset);
  void AddEarlierSteps(const Chunk& chunk) override;
  // After all passes.
  void MoveSensitivities();
  // `rows` is [envs, TraceLayout::size].
  void SaveSensitivities(std::span<float> rows) const;
  void RestoreSensitivities(std::span<const float> rows);

 private:
  // Of the weight or the bias. Its columns are the gates.
  struct Sensitivity {
    const Panels& shape() const { return accumulator->packing().shape(); }
    float* of(Index env) const { return &values[env * shape().size()]; }

    Accumulator* accumulator;
    int64_t offset;
    Floats values;  // [envs, packed size]
  };

  GatedRows StepsOf(Index env);

  Workspace& workspace_;
  const Kernels& kernels_;
  const Index steps_;
  const op::MinGru operation_;
  const std::array<int, 2> entries_;
  Value& gates_;
  Value& in_;
  Value& out_;
  Value before_;         // The state that each sample meets.
  Floats first_errors_;  // For each environment of a chunk, a row like the gates'.
  Order in_columns_;     // Offsets within one environment's samples.
  Order in_rows_;
  Order gate_rows_;
  std::vector<Sensitivity> sensitivities_;  // None, or the weight's and the bias's.
};

}  // namespace eligo::simd
