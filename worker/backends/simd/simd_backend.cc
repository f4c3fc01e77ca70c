#include "worker/backends/simd/simd_backend.h"

#include <algorithm>
#include <ranges>
#include <variant>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/vectorize.h"
#include "worker/backends/simd/network.h"

namespace eligo::simd {
namespace {

template <typename... Kinds>
bool IsAnyOf(const Node& node) {
  return (std::holds_alternative<Kinds>(node.operation) || ...);
}

// The backward pass takes a few whole environments through all layers, so that their errors stay in
// cache. Every chunk reads all weights, so it should hold about as many values as there are
// weights.
Index ChunkEnvs(const Graph& graph, const BackendConfig& config) {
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
  } else if (const auto* image = std::get_if<op::Conv2d>(&node.operation)) {
    const double height = input.shape[1] + image->padding_before[0] + image->padding_after[0];
    const double width = input.shape[2] + image->padding_before[1] + image->padding_after[1];
    floats += input.shape[0] * height * width;
  } else if (const auto* rows = std::get_if<op::RowConv>(&node.operation)) {
    floats += (input.shape[0] + 2.0 * rows->padding) * input.shape[1];
  }
  return floats;
}

class SimdBackend final : public Backend<float> {
 public:
  SimdBackend(const Graph& graph, const BackendConfig& config)
      : network_(graph, config, ChunkEnvs(graph, config)),
        kernels_(network_.workspace.kernels),
        dimensions_(network_.workspace.dimensions),
        observation_(network_.values.front()),
        output_sizes_{graph.policy_size(), 1},
        carry_traces_(config.carry_traces),
        gradient_weight_(dimensions_.chunk_samples()),
        carry_weight_(dimensions_.chunk_samples()) {
    const bool shares_trunk = std::ranges::any_of(network_.steps, [](const Network::Step& step) {
      return step.has_error && step.feeds[kActor] && step.feeds[kCritic];
    });
    one_pass_ = shares_trunk && (config.equal_decay || !config.carry_traces);
  }

  absl::Status SetParameters(const TensorList& parameters) override {
    for (const Network::Step& step : network_.steps) step.layer->SetParameters(parameters);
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

  absl::Status Evaluate(std::span<float> values, std::span<const float> extra_observations,
                        std::span<float> extra_values) override {
    const FlushSubnormals flush;
    const auto [envs, steps, chunk_envs] = dimensions_;
    const Index chunk = dimensions_.chunk_samples();
    for (Index first = 0; first < std::ssize(extra_values); first += chunk) {
      const Batch batch = {dimensions_.samples(),
                           std::min(chunk, std::ssize(extra_values) - first)};
      Observe(batch, &extra_observations[first * observation_.size()]);
      Forward(batch, [](const auto& feeds) { return feeds[kCritic]; });
      ReadOutput(kCritic, batch, &extra_values[first]);
    }
    Value& value = *network_.outputs[kCritic].front();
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

  absl::Status Learn(const std::array<HeadTerms<float>, kHeads>& terms,
                     TensorList& gradient) override {
    const FlushSubnormals flush;
    auto& accumulators = network_.workspace.accumulators;
    for (auto& accumulator : accumulators) {
      if (accumulator) accumulator->BeginUpdate();
    }
    if (one_pass_) {
      Backward(terms, {kCritic, kActor});
    } else {
      Backward(terms, {kCritic});  // First, while its values are in cache.
      Backward(terms, {kActor});
    }
    for (int slot = 0; slot < std::ssize(accumulators); ++slot) {
      const std::span<float> values = gradient.MutableValues<float>(slot);
      if (accumulators[slot]) {
        accumulators[slot]->WriteGradient(values.data());
      } else {
        std::ranges::fill(values, 0);
      }
    }
    return absl::OkStatus();
  }

  absl::Status SaveTraces(std::span<float> traces) const override {
    for (const auto& accumulator : network_.workspace.accumulators) {
      if (accumulator) accumulator->SaveTraces(traces);
    }
    return absl::OkStatus();
  }

  absl::Status RestoreTraces(std::span<const float> traces) override {
    const Index size = dimensions_.envs * network_.workspace.trace_layout.size;
    if (std::ssize(traces) != size) {
      return absl::InvalidArgumentError(absl::StrCat("the saved traces have ", traces.size(),
                                                     " values, and this model's have ", size));
    }
    for (auto& accumulator : network_.workspace.accumulators) {
      if (accumulator) accumulator->RestoreTraces(traces);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<double> TraceSquareSum() const override {
    const FlushSubnormals flush;
    double sum = 0;
    for (const auto& accumulator : network_.workspace.accumulators) {
      if (accumulator) sum += accumulator->TraceSquareSum(kernels_);
    }
    return sum;
  }

 private:
  void Observe(const Batch& batch, const float* observations) {
    kernels_.copy_rows(batch.count, observation_.size(), {observations, observation_.size()},
                       nullptr, observation_.Write(batch), false);
  }

  template <typename Predicate>
  void Forward(const Batch& batch, Predicate wanted) {
    for (const Network::Step& step : network_.steps) {
      if (wanted(step.feeds)) step.layer->Forward(batch);
    }
  }

  void ReadOutput(Head head, const Batch& batch, float* to) {
    for (Value* const output : network_.outputs[head]) {
      kernels_.copy_rows(batch.count, output->size(), output->Read(batch), nullptr,
                         {to, output_sizes_[head]}, false);
      to += output->size();
    }
  }

  // Takes the errors of these heads back through the network as one sum. That is exact if they have
  // the same weights, or if there are no traces, when each head's weights go into its seeds.
  void Backward(const std::array<HeadTerms<float>, kHeads>& terms,
                std::initializer_list<Head> heads) {
    for (Index env = 0; env < dimensions_.envs; env += dimensions_.chunk_envs) {
      const Chunk chunk = {.head = *heads.begin(),
                           .first_env = env,
                           .envs = std::min(dimensions_.chunk_envs, dimensions_.envs - env),
                           .steps = dimensions_.steps,
                           .gradient_weight = gradient_weight_.data(),
                           .carry_weight = carry_weight_.data()};
      for (Value& value : network_.values) value.ReleaseError();
      for (const Head head : heads) Seed(head, terms[head], chunk);
      for (const Network::Step& step : std::views::reverse(network_.steps)) {
        if (step.has_error && (one_pass_ || step.feeds[chunk.head])) step.layer->Backward(chunk);
      }
    }
  }

  // Gives the head's outputs their errors, and puts the chunk's weights in sample order.
  void Seed(Head head, const HeadTerms<float>& terms, const Chunk& chunk) {
    for (Index env = 0; env < chunk.envs; ++env) {
      for (Index step = 0; step < chunk.steps; ++step) {
        const Index from = step * dimensions_.envs + chunk.first_env + env;
        gradient_weight_[env * chunk.steps + step] = terms.gradient_weight[from];
        if (carry_traces_) carry_weight_[env * chunk.steps + step] = terms.carry_weight[from];
      }
    }
    const Index size = output_sizes_[head];
    const float* seeds = &terms.seeds[chunk.first_env * size];
    for (Value* const output : network_.outputs[head]) {
      const bool accumulate = output->ClaimError();
      for (Index env = 0; output->has_error() && env < chunk.envs; ++env) {
        const Index first = env * chunk.steps;
        kernels_.copy_rows(chunk.steps, output->size(),
                           {seeds + env * size, dimensions_.envs * size},
                           carry_traces_ ? nullptr : &gradient_weight_[first],
                           {output->error(first), output->stride()}, accumulate);
      }
      seeds += output->size();
    }
  }

  Network network_;
  const Kernels& kernels_;
  Dimensions dimensions_;
  Value& observation_;
  std::array<Index, kHeads> output_sizes_;
  bool carry_traces_;
  bool one_pass_;
  std::vector<float> gradient_weight_;  // Of the chunk at hand.
  std::vector<float> carry_weight_;
};

}  // namespace

absl::Status CheckSupported(const Graph& graph) {
  std::vector<const Node*> owners(graph.parameters.slots());
  for (const Node& node : graph.nodes) {
    if (!IsAnyOf<op::Observation, op::Reshape, op::Permute, op::Parameter, op::Activation,
                 op::Linear, op::Conv1d, op::Conv2d, op::RowConv, op::LayerNorm>(node)) {
      return absl::UnimplementedError(absl::StrCat("node \"", node.name, "\" is a ", node.kind,
                                                   ", which the simd backend does not run"));
    }
    for (const int slot : {node.weight, node.bias}) {
      if (slot == kNone) continue;
      if (owners[slot] == nullptr) owners[slot] = &node;
      if (owners[slot]->operation.index() != node.operation.index()) {
        return absl::UnimplementedError(absl::StrCat(
            "node \"", node.name, "\" shares parameters with \"", owners[slot]->name,
            "\", and the simd backend shares them only between operations of one kind"));
      }
    }
  }
  return absl::OkStatus();
}

double EstimateMemory(const Graph& graph, const BackendConfig& config) {
  const Index lanes = BestKernels().lanes;
  const double chunk = static_cast<double>(ChunkEnvs(graph, config)) * config.steps;
  const double samples = static_cast<double>(config.envs) * config.steps;
  double floats = 0;
  for (const Node& node : graph.nodes) floats += SampleFloats(graph, node, lanes);
  floats *= samples + 2 * chunk;

  for (int slot = 0; slot < graph.parameters.slots(); ++slot) {
    const auto used_by = [&](Head head) {
      return std::ranges::any_of(graph.nodes, [&](const Node& node) {
        return node.feeds[head] && (node.weight == slot || node.bias == slot);
      });
    };
    // A matrix is padded along whichever side wastes less.
    const Index size = graph.parameters.size(slot);
    const Shape& shape = graph.parameters[slot].shape;
    const Index rows = shape.empty() ? 1 : shape.front();
    const double packed =
        std::min(rows * RoundUp(size / rows, lanes), RoundUp(rows, lanes) * (size / rows));
    floats += 2 * packed;
    if (graph.gradient[slot].unset) continue;
    const int traces = used_by(kActor) && used_by(kCritic) && !config.equal_decay ? 2 : 1;
    floats += packed * (1 + (config.carry_traces ? static_cast<double>(traces) * config.envs : 0));
  }
  return sizeof(float) * floats;
}

std::unique_ptr<Backend<float>> MakeBackend(const Graph& graph, const BackendConfig& config) {
  return std::make_unique<SimdBackend>(graph, config);
}

std::string InstructionSet() { return BestKernels().name; }

}  // namespace eligo::simd
