#include "worker/backends/simd/simd_network.h"

#include <algorithm>
#include <functional>
#include <ranges>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/vectorize.h"
#include "worker/backends/simd/lowering.h"
#include "worker/backends/simd/recurrent_backward.h"

namespace eligo::simd {
namespace {

// Act runs these steps, and BatchValues the others.
bool Acts(const LoweredGraph::Step& step) { return step.feeds[kActor] || step.feeds_state; }
bool FeedsCritic(const LoweredGraph::Step& step) { return step.feeds[kCritic]; }

class SimdNetwork final : public Network<float> {
 public:
  SimdNetwork(const Graph& graph, const NetworkConfig& config)
      : lowered_(graph, config, ChunkEnvs(graph, config)),
        kernels_(lowered_.workspace.kernels),
        dimensions_(lowered_.workspace.dimensions),
        observation_(lowered_.values.front()),
        output_sizes_{graph.policy_size(), 1},
        state_size_(graph.state_size),
        gradient_coefficient_(dimensions_.chunk_samples()),
        carry_coefficient_(dimensions_.chunk_samples()),
        one_pass_(std::ranges::any_of(lowered_.steps, [](const LoweredGraph::Step& step) {
          return step.has_error && step.feeds[kActor] && step.feeds[kCritic];
        })) {}

  absl::Status SetParameters(const TensorList& parameters) override {
    for (const LoweredGraph::Step& step : lowered_.steps) step.layer->SetParameters(parameters);
    return absl::OkStatus();
  }

  absl::Status Act(int step, std::span<const float> observations, std::span<float> states,
                   std::span<float> policy) override {
    const FlushSubnormals flush;
    for (Index env = 0; env < dimensions_.envs; env += dimensions_.chunk_samples()) {
      const Batch batch = {.first = env * dimensions_.steps + step,
                           .count = std::min(dimensions_.chunk_samples(), dimensions_.envs - env),
                           .across_envs = true};
      Observe(batch, observations, env);
      SetStates(batch, states, env);
      Forward(batch, Acts);
      ReadOutput(kActor, batch, policy, env);
      GetStates(batch, states, env);
    }
    return absl::OkStatus();
  }

  absl::Status SetEndings(std::span<const Ending> endings) override {
    std::vector<uint8_t>& ended = lowered_.workspace.ended;
    for (Index env = 0, sample = 0; sample < std::ssize(ended); ++env) {
      for (Index step = 0; step < dimensions_.steps; ++step) {
        ended[sample++] = endings[step * dimensions_.envs + env] != Ending::kNone;
      }
    }
    return absl::OkStatus();
  }

  absl::Status Unroll(std::span<const float> observations, std::span<const float> first_states,
                      std::span<float> policy, std::span<float> later_states) override {
    const FlushSubnormals flush;
    const auto [envs, steps, chunk_envs] = dimensions_;
    for (Index first = 0; first < envs; first += chunk_envs) {
      const Index count = std::min(chunk_envs, envs - first);
      // A copy for each step or for each environment, whichever are fewer.
      const auto in_pieces = [&](const auto& copy) {
        for (Index i = 0; i < std::min(steps, count); ++i) {
          steps <= count ? copy({first * steps + i, count, true}, i * envs + first, 1)
                         : copy({(first + i) * steps, steps}, first + i, envs);
        }
      };
      in_pieces([&](const Batch& piece, Index row, Index hop) {
        Observe(piece, observations, row, hop);
      });
      SetStates({first * steps, count, true}, first_states, first);
      Forward({.first = first * steps, .count = count * steps, .unrolls = true},
              [&](const auto& step) {
                return Acts(step) && (!policy.empty() || step.feeds_state || FeedsCritic(step));
              });
      in_pieces([&](const Batch& piece, Index row, Index hop) {
        if (!policy.empty()) ReadOutput(kActor, piece, policy, row, hop);
        if (!later_states.empty()) GetStates(piece, later_states, row, hop);
      });
    }
    return absl::OkStatus();
  }

  absl::Status Values(std::span<const float> observations, std::span<const float> states,
                      std::span<float> values) override {
    const FlushSubnormals flush;
    const Index chunk = dimensions_.chunk_samples();
    for (Index first = 0; first < std::ssize(values); first += chunk) {
      const Batch batch = {dimensions_.samples(), std::min(chunk, std::ssize(values) - first)};
      Observe(batch, observations, first);
      SetStates(batch, states, first);
      Forward(batch, FeedsCritic);
      ReadOutput(kCritic, batch, values, first);
    }
    return absl::OkStatus();
  }

  absl::Status BatchValues(std::span<float> values) override {
    const FlushSubnormals flush;
    const auto [envs, steps, chunk_envs] = dimensions_;
    Value& value = *lowered_.outputs[kCritic].front();
    for (Index first = 0; first < envs; first += chunk_envs) {
      const Index end = std::min(envs, first + chunk_envs);
      Forward({first * steps, (end - first) * steps}, std::not_fn(Acts));
      for (Index env = first; env < end; ++env) {
        for (Index step = 0; step < steps; ++step) {
          values[step * envs + env] = *value.sample(env * steps + step);
        }
      }
    }
    return absl::OkStatus();
  }

  absl::Status Backward(const std::array<std::span<const float>, kHeads>& output_gradients,
                        TensorList& gradient) override {
    return Contract({{{output_gradients[kActor]}, {output_gradients[kCritic]}}}, gradient);
  }

  absl::Status InputGradient(std::span<float> gradient) override {
    kernels_.copy_rows(dimensions_.samples(), observation_.size(), observation_.ReadError(),
                       nullptr, {gradient.data(), observation_.size()}, false);
    return absl::OkStatus();
  }

  absl::StatusOr<std::unique_ptr<Traces<float>>> MakeTraces(const TraceLayout& layout) override;

  std::vector<std::optional<Accumulator>>& accumulators() {
    return lowered_.workspace.accumulators;
  }
  auto recurrent_layers() { return std::views::values(lowered_.recurrent); }

  // As Traces::Learn. Without coefficients, it is a plain backward pass.
  absl::Status Contract(const std::array<HeadTerms<float>, kHeads>& terms, TensorList& gradient) {
    const FlushSubnormals flush;
    for (auto& accumulator : accumulators()) {
      if (accumulator) accumulator->BeginUpdate();
    }
    if (one_pass_) {
      BackwardPass(terms, {kCritic, kActor});
    } else {
      // First, while its values are in cache.
      if (!lowered_.outputs[kCritic].empty()) BackwardPass(terms, {kCritic});
      BackwardPass(terms, {kActor});
    }
    for (MinGruLayer* const layer : recurrent_layers()) layer->MoveSensitivities();
    for (int entry = 0; entry < std::ssize(accumulators()); ++entry) {
      const std::span<float> values = gradient.MutableValues<float>(entry);
      if (const std::optional<Accumulator>& accumulator = accumulators()[entry]) {
        accumulator->WriteGradient(values.data());
      } else if (!lowered_.workspace.gradient[entry].unset) {
        std::ranges::fill(values, 0);
      }
    }
    return absl::OkStatus();
  }

 private:
  // These four copy between a batch and every `hop`-th row of a caller's matrix, from `row` on.
  void Observe(const Batch& batch, std::span<const float> observations, Index row, Index hop = 1) {
    const Index size = observation_.size();
    kernels_.copy_rows(batch.count, size, {&observations[row * size], hop * size}, nullptr,
                       observation_.Write(batch), false);
  }

  void SetStates(const Batch& batch, std::span<const float> states, Index row) {
    for (MinGruLayer* const layer : recurrent_layers()) {
      layer->SetStates(batch, {&states[row * state_size_], state_size_});
    }
  }

  void GetStates(const Batch& batch, std::span<float> states, Index row, Index hop = 1) {
    for (MinGruLayer* const layer : recurrent_layers()) {
      layer->GetStates(batch, {&states[row * state_size_], hop * state_size_});
    }
  }

  void ReadOutput(Head head, const Batch& batch, std::span<float> rows, Index row, Index hop = 1) {
    float* to = &rows[row * output_sizes_[head]];
    for (Value* const output : lowered_.outputs[head]) {
      kernels_.copy_rows(batch.count, output->size(), output->Read(batch), nullptr,
                         {to, hop * output_sizes_[head]}, false);
      to += output->size();
    }
  }

  template <typename Predicate>
  void Forward(const Batch& batch, Predicate wanted) {
    for (const LoweredGraph::Step& step : lowered_.steps) {
      if (wanted(step)) step.layer->Forward(batch);
    }
  }

  // Takes the errors of these heads back through the network as one sum. That is exact if they have
  // the same coefficients, or if nothing is carried, when each head's go into its errors.
  void BackwardPass(const std::array<HeadTerms<float>, kHeads>& terms,
                    std::initializer_list<Head> heads) {
    for (Index env = 0; env < dimensions_.envs; env += dimensions_.chunk_envs) {
      const Chunk chunk = {.head = *heads.begin(),
                           .first_env = env,
                           .envs = std::min(dimensions_.chunk_envs, dimensions_.envs - env),
                           .steps = dimensions_.steps,
                           .gradient_coefficient = gradient_coefficient_.data(),
                           .carry_coefficient = carry_coefficient_.data(),
                           .take = gradient_coefficient_.data(),
                           .keep = carry_coefficient_.data()};
      for (Value& value : lowered_.values) value.ReleaseError();
      for (const Head head : heads) SetErrors(head, terms[head], chunk);
      for (const LoweredGraph::Step& step : std::views::reverse(lowered_.steps)) {
        if (!step.has_error || (step.feeds_state && recurrent_backward_)) continue;
        if (one_pass_ || step.feeds[chunk.head]) step.layer->Backward(chunk);
      }
      if (recurrent_backward_) recurrent_backward_->Run(chunk, one_pass_);
    }
  }

  // Gives the head's outputs their errors, and puts the chunk's coefficients in sample order.
  void SetErrors(Head head, const HeadTerms<float>& terms, const Chunk& chunk) {
    const bool scaled = !terms.gradient_coefficient.empty();
    for (Index env = 0; scaled && env < chunk.envs; ++env) {
      for (Index step = 0; step < chunk.steps; ++step) {
        const Index from = step * dimensions_.envs + chunk.first_env + env;
        gradient_coefficient_[env * chunk.steps + step] = terms.gradient_coefficient[from];
        if (carry_traces_)
          carry_coefficient_[env * chunk.steps + step] = terms.carry_coefficient[from];
      }
    }
    const Index size = output_sizes_[head];
    const float* output_gradient = &terms.output_gradient[chunk.first_env * size];
    for (Value* const output : lowered_.outputs[head]) {
      const bool accumulate = output->ClaimError();
      // Environments of one step are copied as one.
      const Index together = chunk.steps == 1 ? chunk.envs : 1;
      const Index stride = chunk.steps == 1 ? size : dimensions_.envs * size;
      for (Index env = 0; output->has_error() && env < chunk.envs; env += together) {
        const Index first = env * chunk.steps;
        kernels_.copy_rows(together * chunk.steps, output->size(),
                           {output_gradient + env * size, stride},
                           scaled && !carry_traces_ ? &gradient_coefficient_[first] : nullptr,
                           {output->error(first), output->stride()}, accumulate);
      }
      output_gradient += output->size();
    }
  }

  LoweredGraph lowered_;
  const Kernels& kernels_;
  Dimensions dimensions_;
  Value& observation_;
  std::array<Index, kHeads> output_sizes_;
  Index state_size_;
  std::optional<RecurrentBackward> recurrent_backward_;
  std::vector<float> gradient_coefficient_;  // Of the chunk at hand.
  std::vector<float> carry_coefficient_;
  bool one_pass_;  // For both heads, which pays if they share a trunk.
  bool carry_traces_ = false;
};

// They lie beside the gradients that they are contracted with, in the network's accumulators.
class SimdTraces final : public Traces<float> {
 public:
  SimdTraces(SimdNetwork& network, const Kernels& kernels, Index size)
      : network_(network), kernels_(kernels), size_(size) {}

  absl::Status Learn(const std::array<HeadTerms<float>, kHeads>& terms,
                     TensorList& gradient) override {
    return network_.Contract(terms, gradient);
  }

  absl::Status Save(std::span<float> traces) const override {
    for (const auto& accumulator : network_.accumulators()) {
      if (accumulator) accumulator->SaveTraces(traces);
    }
    for (const MinGruLayer* layer : network_.recurrent_layers()) layer->SaveSensitivities(traces);
    return absl::OkStatus();
  }

  absl::Status Restore(std::span<const float> traces) override {
    if (std::ssize(traces) != size_) {
      return absl::InvalidArgumentError(absl::StrCat("the saved traces have ", traces.size(),
                                                     " values, and this model's have ", size_));
    }
    for (auto& accumulator : network_.accumulators()) {
      if (accumulator) accumulator->RestoreTraces(traces);
    }
    for (MinGruLayer* layer : network_.recurrent_layers()) layer->RestoreSensitivities(traces);
    return absl::OkStatus();
  }

  absl::StatusOr<double> SquareSum() const override {
    const FlushSubnormals flush;
    double sum = 0;
    for (const auto& accumulator : network_.accumulators()) {
      if (accumulator) sum += accumulator->TraceSquareSum(kernels_);
    }
    return sum;
  }

 private:
  SimdNetwork& network_;
  const Kernels& kernels_;
  Index size_;
};

absl::StatusOr<std::unique_ptr<Traces<float>>> SimdNetwork::MakeTraces(const TraceLayout& layout) {
  for (size_t entry = 0; auto& accumulator : accumulators()) {
    if (accumulator) accumulator->AddTraces(layout.offsets[entry], dimensions_.envs);
    ++entry;
  }
  for (const auto [node, offset] : layout.sensitivities)
    lowered_.recurrent[node]->AddSensitivities(offset);
  if (layout.carried && state_size_ > 0) recurrent_backward_.emplace(lowered_);
  carry_traces_ = layout.carried;
  one_pass_ &= layout.equal_decay || !layout.carried;
  return std::make_unique<SimdTraces>(*this, kernels_, dimensions_.envs * layout.size);
}

}  // namespace

std::unique_ptr<Network<float>> MakeNetwork(const Graph& graph, const NetworkConfig& config) {
  return std::make_unique<SimdNetwork>(graph, config);
}

std::string InstructionSet() { return BestKernels().name; }

}  // namespace eligo::simd
