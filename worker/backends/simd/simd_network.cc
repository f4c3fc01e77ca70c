#include "worker/backends/simd/simd_network.h"

#include <algorithm>
#include <ranges>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/vectorize.h"
#include "worker/backends/simd/lowering.h"

namespace eligo::simd {
namespace {

template <typename... Kinds>
bool IsAnyOf(const Node& node) {
  return (std::holds_alternative<Kinds>(node.operation) || ...);
}

// The backward pass takes a few whole environments through all layers, so that their errors stay in
// cache. Every chunk reads all parameters, so it should hold about as many values as there are
// parameters.
Index ChunkEnvs(const Graph& graph, const NetworkConfig& config) {
  double values = 0;
  for (const Node& node : graph.nodes) {
    if (node.weight != kNone || node.inputs.empty()) values += ElementCount(node.shape);
  }
  const double samples = std::clamp(graph.parameters.total_size() / values, 64.0, 256.0);
  return std::clamp<Index>(static_cast<Index>(samples) / config.steps, 1, config.envs);
}

// About how many floats a node keeps for each sample: its result, and a padded copy of its input.
double SampleFloats(const Graph& graph, const Node& node, Index lanes) {
  if (IsAnyOf<op::Reshape, op::Permute>(node)) return 0;
  double floats = RoundUp(ElementCount(node.shape), lanes);
  if (node.inputs.empty()) return floats;
  const Node& input = graph.nodes[node.inputs.front()];
  if (const auto* kind = std::get_if<op::Activation>(&node.operation)) {
    if (*kind != op::Activation::kGelu && input.weight != kNone) return 0;  // In place.
  } else if (IsAnyOf<op::Multiply>(node)) {
    floats *= 2.0 * node.inputs.size() - 1;  // Each factor broadcast, and each partial product.
  } else if (const auto* image = std::get_if<op::Conv2d>(&node.operation)) {
    const double height = input.shape[1] + image->padding_before[0] + image->padding_after[0];
    const double width = input.shape[2] + image->padding_before[1] + image->padding_after[1];
    floats += input.shape[0] * height * width;
  } else if (const auto* rows = std::get_if<op::RowConv>(&node.operation)) {
    floats += (input.shape[0] + 2.0 * rows->padding) * input.shape[1];
  }
  return floats;
}

class SimdNetwork final : public Network<float> {
 public:
  SimdNetwork(const Graph& graph, const NetworkConfig& config)
      : lowered_(graph, config, ChunkEnvs(graph, config)),
        kernels_(lowered_.workspace.kernels),
        dimensions_(lowered_.workspace.dimensions),
        observation_(lowered_.values.front()),
        output_sizes_{graph.policy_size(), 1},
        gradient_coefficient_(dimensions_.chunk_samples()),
        carry_coefficient_(dimensions_.chunk_samples()),
        one_pass_(std::ranges::any_of(lowered_.steps, [](const LoweredGraph::Step& step) {
          return step.has_error && step.feeds[kActor] && step.feeds[kCritic];
        })) {}

  absl::Status SetParameters(const TensorList& parameters) override {
    for (const LoweredGraph::Step& step : lowered_.steps) step.layer->SetParameters(parameters);
    return absl::OkStatus();
  }

  absl::Status Act(int step, std::span<const float> observations,
                   std::span<float> policy) override {
    const FlushSubnormals flush;
    for (Index env = 0; env < dimensions_.envs; env += dimensions_.chunk_samples()) {
      const Batch batch = {.first = env * dimensions_.steps + step,
                           .count = std::min(dimensions_.chunk_samples(), dimensions_.envs - env),
                           .across_envs = true};
      Observe(batch, &observations[env * observation_.size()]);
      Forward(batch, [](const auto& feeds) { return feeds[kActor]; });
      ReadOutput(kActor, batch, &policy[env * output_sizes_[kActor]]);
    }
    return absl::OkStatus();
  }

  absl::Status Values(std::span<const float> observations, std::span<float> values) override {
    const FlushSubnormals flush;
    const Index chunk = dimensions_.chunk_samples();
    for (Index first = 0; first < std::ssize(values); first += chunk) {
      const Batch batch = {dimensions_.samples(), std::min(chunk, std::ssize(values) - first)};
      Observe(batch, &observations[first * observation_.size()]);
      Forward(batch, [](const auto& feeds) { return feeds[kCritic]; });
      ReadOutput(kCritic, batch, &values[first]);
    }
    return absl::OkStatus();
  }

  absl::Status Evaluate(std::span<float> values) override {
    const FlushSubnormals flush;
    const auto [envs, steps, chunk_envs] = dimensions_;
    Value& value = *lowered_.outputs[kCritic].front();
    for (Index first = 0; first < envs; first += chunk_envs) {
      const Index end = std::min(envs, first + chunk_envs);
      // Act has run what the heads share.
      Forward({first * steps, (end - first) * steps},
              [](const auto& feeds) { return !feeds[kActor]; });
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

  absl::StatusOr<std::unique_ptr<Traces<float>>> MakeTraces(const TraceLayout& layout) override;

  std::vector<std::optional<Accumulator>>& accumulators() {
    return lowered_.workspace.accumulators;
  }

  // As Traces::Learn. Without coefficients, it is a plain backward pass.
  absl::Status Contract(const std::array<HeadTerms<float>, kHeads>& terms, TensorList& gradient) {
    const FlushSubnormals flush;
    for (auto& accumulator : accumulators()) {
      if (accumulator) accumulator->BeginUpdate();
    }
    if (one_pass_) {
      BackwardPass(terms, {kCritic, kActor});
    } else {
      BackwardPass(terms, {kCritic});  // First, while its values are in cache.
      BackwardPass(terms, {kActor});
    }
    for (int entry = 0; entry < std::ssize(accumulators()); ++entry) {
      const std::span<float> values = gradient.MutableValues<float>(entry);
      if (const std::optional<Accumulator>& accumulator = accumulators()[entry]) {
        accumulator->WriteGradient(values.data());
      } else {
        std::ranges::fill(values, 0);
      }
    }
    return absl::OkStatus();
  }

 private:
  void Observe(const Batch& batch, const float* observations) {
    kernels_.copy_rows(batch.count, observation_.size(), {observations, observation_.size()},
                       nullptr, observation_.Write(batch), false);
  }

  template <typename Predicate>
  void Forward(const Batch& batch, Predicate wanted) {
    for (const LoweredGraph::Step& step : lowered_.steps) {
      if (wanted(step.feeds)) step.layer->Forward(batch);
    }
  }

  void ReadOutput(Head head, const Batch& batch, float* to) {
    for (Value* const output : lowered_.outputs[head]) {
      kernels_.copy_rows(batch.count, output->size(), output->Read(batch), nullptr,
                         {to, output_sizes_[head]}, false);
      to += output->size();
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
                           .carry_coefficient = carry_coefficient_.data()};
      for (Value& value : lowered_.values) value.ReleaseError();
      for (const Head head : heads) SetErrors(head, terms[head], chunk);
      for (const LoweredGraph::Step& step : std::views::reverse(lowered_.steps)) {
        if (step.has_error && (one_pass_ || step.feeds[chunk.head])) step.layer->Backward(chunk);
      }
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
      for (Index env = 0; output->has_error() && env < chunk.envs; ++env) {
        const Index first = env * chunk.steps;
        kernels_.copy_rows(chunk.steps, output->size(),
                           {output_gradient + env * size, dimensions_.envs * size},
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
  carry_traces_ = layout.carried;
  one_pass_ &= layout.equal_decay || !layout.carried;
  return std::make_unique<SimdTraces>(*this, kernels_, dimensions_.envs * layout.size);
}

}  // namespace

double EstimateMemory(const Graph& graph, const NetworkConfig& config, const TraceLayout& traces) {
  const Index lanes = BestKernels().lanes;
  const double chunk = static_cast<double>(ChunkEnvs(graph, config)) * config.steps;
  const double samples = static_cast<double>(config.envs) * config.steps;
  double floats = 0;
  for (const Node& node : graph.nodes) floats += SampleFloats(graph, node, lanes);
  floats *= samples + 2 * chunk;

  for (int entry = 0; entry < graph.parameters.entries(); ++entry) {
    // A matrix is padded along whichever side wastes less.
    const Index size = graph.parameters.size(entry);
    const Shape& shape = graph.parameters[entry].shape;
    const Index rows = shape.empty() ? 1 : shape.front();
    const Index columns = size / rows;
    const double packed = std::min(rows * RoundUp(columns, lanes), RoundUp(rows, lanes) * columns);
    // With its layer and that layer's tables of offsets, which count in a small model.
    floats += 2 * packed + 192 + 6.0 * (rows + columns);
    if (graph.gradient[entry].unset) continue;
    floats += packed;
    if (traces.carried) floats += (packed * config.envs + kTraceSlack) * traces.Count(entry);
  }
  return sizeof(float) * floats;
}

std::unique_ptr<Network<float>> MakeNetwork(const Graph& graph, const NetworkConfig& config) {
  return std::make_unique<SimdNetwork>(graph, config);
}

std::string InstructionSet() { return BestKernels().name; }

}  // namespace eligo::simd
