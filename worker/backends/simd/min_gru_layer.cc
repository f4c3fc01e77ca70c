#include "worker/backends/simd/min_gru_layer.h"

namespace eligo::simd {

MinGruLayer::MinGruLayer(Workspace& workspace, const op::MinGru& operation, const Node& linear,
                         Value& gates, Value& in, Value& out)
    : workspace_(workspace),
      kernels_(workspace.kernels),
      steps_(workspace.dimensions.steps),
      operation_(operation),
      entries_{linear.weight, linear.bias},
      gates_(gates),
      in_(in),
      out_(out),
      before_(operation.size, workspace.dimensions, kernels_.lanes, /*has_error=*/false),
      first_errors_(workspace.dimensions.chunk_envs * gates.stride()),
      in_columns_(NaturalOrder(in.size())),
      in_rows_(Multiples(steps_, in.stride())),
      gate_rows_(Multiples(steps_, gates.stride())) {}

void MinGruLayer::SetStates(const Batch& batch, In states) {
  kernels_.copy_rows(batch.count, operation_.size, {states.data + operation_.start, states.stride},
                     nullptr, before_.Write(batch), false);
}

void MinGruLayer::GetStates(const Batch& batch, Out states) {
  kernels_.copy_rows(batch.count, operation_.size, out_.Read(batch), nullptr,
                     {states.data + operation_.start, states.stride}, false);
}

GatedRows MinGruLayer::StepsOf(Index env) {
  const Batch steps = {env * steps_, steps_};
  return {steps_, operation_.size, gates_.Write(steps), before_.Write(steps),
          &workspace_.ended[steps.first]};
}

void MinGruLayer::Forward(const Batch& batch) {
  const Out out = out_.Write(batch);
  kernels_.copy_rows(batch.count, in_.size(), in_.Read(batch), nullptr,
                     {out.data + operation_.size, out.stride}, false);
  if (!batch.unrolls) {
    kernels_.remember({batch.count, operation_.size, gates_.Write(batch), before_.Write(batch)},
                      out);
    return;
  }
  for (Index first = batch.first; first < batch.first + batch.count; first += steps_) {
    kernels_.remember(StepsOf(first / steps_), out_.Write({first}));
  }
}

void MinGruLayer::Backward(const Chunk& chunk) {
  gates_.ClaimError();
  for (Index env = 0; env < chunk.envs; ++env) {
    kernels_.remember_backward(
        StepsOf(chunk.first_env + env), {out_.error(env * steps_), out_.stride()},
        {gates_.error(env * steps_), gates_.stride()}, &first_errors_[env * gates_.stride()]);
  }
  if (!in_.has_error()) return;
  kernels_.copy_rows(chunk.samples(), in_.size(), {out_.error() + operation_.size, out_.stride()},
                     nullptr, in_.WriteError(), in_.ClaimError());
}

void MinGruLayer::AddSensitivities(int64_t offset) {
  for (const int entry : entries_) {
    Accumulator& accumulator = *workspace_.accumulators[entry];
    const Index size = accumulator.packing().shape().size();
    sensitivities_.push_back({&accumulator, offset, Floats(workspace_.dimensions.envs * size)});
    offset += workspace_.gradient.size(entry);
  }
}

void MinGruLayer::AddEarlierSteps(const Chunk& chunk) {
  for (const Sensitivity& sensitivity : sensitivities_) {
    const Sums sums = sensitivity.accumulator->Use(chunk);
    for (Index env = 0; env < chunk.envs; ++env) {
      kernels_.scale_columns(
          sensitivity.shape(), &first_errors_[env * gates_.stride()],
          sensitivity.of(chunk.first_env + env),
          sums.traces == nullptr ? sums.gradient : sums.traces + env * sums.trace_stride, true);
    }
  }
}

// They are the gradient of the last state, so the errors' room serves once more.
void MinGruLayer::MoveSensitivities() {
  if (sensitivities_.empty()) return;
  const Sensitivity& weight = sensitivities_.front();
  const Sensitivity& bias = sensitivities_.back();
  for (Index env = 0; env < workspace_.dimensions.envs; ++env) {
    kernels_.remember_backward(StepsOf(env), {}, gates_.WriteError(), first_errors_.data());
    for (const Sensitivity& each : sensitivities_) {
      kernels_.scale_columns(each.shape(), first_errors_.data(), each.of(env), each.of(env), false);
    }
    kernels_.add_outer_products(
        {.shape = weight.shape(),
         .positions = 1,
         .left = {in_.sample(env * steps_), in_columns_.data(), in_rows_.data()},
         .right = gates_.error(),
         .right_rows = gate_rows_.data()},
        {.envs = 1, .steps = steps_, .gradient = weight.of(env)});
    kernels_.add_vectors(gates_.ReadError(), gates_.size(),
                         {.envs = 1, .steps = steps_, .gradient = bias.of(env)});
  }
}

void MinGruLayer::SaveSensitivities(std::span<float> rows) const {
  const Index envs = workspace_.dimensions.envs;
  for (const Sensitivity& each : sensitivities_) {
    for (Index env = 0; env < envs; ++env) {
      each.accumulator->packing().Unpack(each.of(env),
                                         &rows[env * (rows.size() / envs) + each.offset]);
    }
  }
}

void MinGruLayer::RestoreSensitivities(std::span<const float> rows) {
  const Index envs = workspace_.dimensions.envs;
  for (const Sensitivity& each : sensitivities_) {
    for (Index env = 0; env < envs; ++env) {
      each.accumulator->packing().Pack(&rows[env * (rows.size() / envs) + each.offset],
                                       each.of(env));
    }
  }
}

}  // namespace eligo::simd
