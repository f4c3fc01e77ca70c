#include "worker/backends/simd/recurrent_backward.h"

#include <algorithm>
#include <ranges>

namespace eligo::simd {

RecurrentBackward::RecurrentBackward(LoweredGraph& lowered)
    : lowered_(lowered),
      given_(lowered.below_state.size()),
      zeros_(lowered.workspace.dimensions.chunk_samples(), 0),
      ones_(zeros_.size(), 1) {
  for (const Value* value : lowered.below_state)
    errors_.emplace_back(zeros_.size() * value->stride());
}

void RecurrentBackward::Run(const Chunk& chunk, bool both_heads) {
  for (size_t i = 0; Value* const value : lowered_.below_state) {
    given_[i] = value->error_claimed();
    if (given_[i])
      std::copy_n(value->error(), chunk.samples() * value->stride(), errors_[i].data());
    ++i;
  }
  Pass({chunk.head, chunk.first_env, chunk.envs, chunk.steps}, chunk.gradient_coefficient,
       both_heads);
  Chunk for_traces = chunk;
  for_traces.gradient_coefficient = zeros_.data();
  for_traces.carry_coefficient = ones_.data();
  Pass(for_traces, chunk.carry_coefficient, both_heads);
}

void RecurrentBackward::Pass(const Chunk& chunk, const float* coefficients, bool both_heads) {
  for (size_t i = 0; Value* const value : lowered_.below_state) {
    value->ReleaseError();
    if (given_[i]) {
      lowered_.workspace.kernels.copy_rows(chunk.samples(), value->size(),
                                           {errors_[i].data(), value->stride()}, coefficients,
                                           value->WriteError(), value->ClaimError());
    }
    ++i;
  }
  const auto runs = [&](const LoweredGraph::Step& step) {
    return step.feeds_state && step.has_error && (both_heads || step.feeds[chunk.head]);
  };
  for (const LoweredGraph::Step& step : std::views::reverse(lowered_.steps)) {
    if (runs(step)) step.layer->Backward(chunk);
  }
  for (const LoweredGraph::Step& step : lowered_.steps) {
    if (runs(step)) step.layer->AddEarlierSteps(chunk);
  }
}

}  // namespace eligo::simd
