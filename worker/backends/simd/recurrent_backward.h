#pragma once

#include <vector>

#include "worker/backends/simd/lowering.h"

namespace eligo::simd {

// The backward pass of the steps that feed a model's state, where traces are carried. There the
// errors of different steps meet, so they must get their coefficients first. That takes one pass
// for the gradient and one for the traces.
class RecurrentBackward {
 public:
  // The graph must outlive it.
  explicit RecurrentBackward(LoweredGraph& lowered);

  // After all other steps have had the chunk. It takes those that feed its head, or both.
  void Run(const Chunk& chunk, bool both_heads);

 private:
  void Pass(const Chunk& chunk, const float* coefficients, bool both_heads);

  LoweredGraph& lowered_;
  // For each value below the state, the error that the other steps gave it, if any.
  std::vector<Floats> errors_;
  std::vector<bool> given_;
  std::vector<float> zeros_;
  std::vector<float> ones_;
};

}  // namespace eligo::simd
