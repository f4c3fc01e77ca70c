// The backend that runs every operation, on any of LibTorch's devices.
//
// Act computes the actor alone and keeps only the observations. Evaluate then runs the whole graph
// once over the rollout, in the order that the traces need: environment after environment.
#include <ATen/Parallel.h>
#include <ATen/core/Tensor.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>
#include <c10/core/InferenceMode.h>
#include <malloc.h>

#include <algorithm>
#include <exception>
#include <map>
#include <mutex>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "core/status_macros.h"
#include "worker/backends/torch/module.h"
#include "worker/backends/torch/operations.h"
#include "worker/backends/torch/traces.h"
#include "worker/backends/trace_layout.h"

namespace eligo::torch_backend {
namespace {

using at::Tensor;

// A set of heads, by Head.
using Heads = std::array<bool, kHeads>;
constexpr Heads kActorOnly = {true, false};
constexpr Heads kCriticOnly = {false, true};
constexpr Heads kBoth = {true, true};

bool Feeds(const Node& node, Heads heads) {
  return (heads[kActor] && node.feeds[kActor]) || (heads[kCritic] && node.feeds[kCritic]);
}

void SetUpProcess() {
  at::set_num_threads(1);
  // MKL picks its kernels on first use. This has that happen before two threads can race to it.
  const Tensor square = at::ones({32, 32}, at::kFloat);
  square.mm(square).tanh_();
#ifdef __GLIBC__
  // Every rollout frees its tensors and asks for them again. By default glibc gives that memory
  // back to the kernel each time, and a convolutional model then spends much of its time on page
  // faults.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);   // NOLINT(concurrency-mt-unsafe): it takes the heap's lock.
  mallopt(M_TRIM_THRESHOLD, 128 << 20);  // NOLINT(concurrency-mt-unsafe)
#endif
}

// OpenMP and MKL keep their thread counts by calling thread, so each caller has to set its own.
void ComputeOnThisThreadOnly() {
  static std::once_flag once;
  std::call_once(once, SetUpProcess);
  thread_local bool done = false;
  if (!std::exchange(done, true)) at::init_num_threads();
}

template <typename Real>
class TorchBackend final : public Backend<Real> {
 public:
  static absl::StatusOr<std::unique_ptr<Backend<Real>>> Create(const Graph& graph,
                                                               const BackendConfig& config) {
    auto backend = std::make_unique<TorchBackend>(graph, config);
    ELIGO_RETURN_IF_ERROR(backend->Guarded([&] { backend->Allocate(); }));
    return backend;
  }

  TorchBackend(Graph graph, BackendConfig config)
      : graph_(std::move(graph)), config_(std::move(config)), layout_(graph_, config_) {
    for (const Node& node : graph_.nodes) {
      learns_.push_back(IsLearned(node.weight) || AnyInputLearns(node));
      if (std::holds_alternative<op::Conv2d>(node.operation)) {
        kernels_[node.weight] = graph_.parameters[node.weight].shape;
      }
    }
  }

  absl::Status SetParameters(const TensorList& parameters) override {
    return Guarded([&] {
      parameters_.copy_(Borrow(parameters.buffer().As<Real>()));
      for (const auto& [slot, shape] : kernels_) {
        tensors_[slot].copy_(KernelsToWorkingOrder(shape, tensors_[slot]));
      }
    });
  }

  absl::Status Act(int step, std::span<const Real> observations, std::span<Real> policy) override {
    return Guarded([&] {
      const int64_t size = graph_.observation_size();
      Real* record = observations_.template data_ptr<Real>() + step * size;
      for (int64_t env = 0; env < config_.envs; ++env) {
        std::copy_n(&observations[env * size], size, record + env * config_.steps * size);
      }
      const std::vector<Call> calls = Run(kActorOnly, Upload(observations));
      std::vector<Tensor> parts;
      parts.reserve(graph_.policy.size());
      for (const int node : graph_.policy) parts.push_back(calls[node].output);
      Download(parts.size() == 1 ? parts.front() : at::cat(parts, 1), policy);
    });
  }

  absl::Status Evaluate(std::span<Real> values, std::span<const Real> extra_observations,
                        std::span<Real> extra_values) override {
    return Guarded([&] {
      if (!extra_values.empty()) {
        Download(Run(kCriticOnly, Upload(extra_observations))[graph_.value].output, extra_values);
      }
      rollout_ = Run(kBoth, observations_.to(options_));
      Download(rollout_[graph_.value].output.reshape({config_.envs, config_.steps}).t(), values);
    });
  }

  absl::Status Learn(const std::array<HeadTerms<Real>, kHeads>& terms,
                     TensorList& gradient) override {
    return Guarded([&] {
      gradient_.zero_();
      std::array<Tensor, kHeads> seeds;
      for (const Head head : {kActor, kCritic}) {
        seeds[head] = ByEnvironment(terms[head].seeds).flatten(0, 1);
      }
      const auto weights = [&](Head head) {
        return TraceWeights{.gradient = ByEnvironment(terms[head].gradient_weight).squeeze(2),
                            .carry = ByEnvironment(terms[head].carry_weight).squeeze(2)};
      };
      if (config_.equal_decay) {
        Backward(kBoth, seeds, weights(kActor));
      } else if (config_.carry_traces) {
        Backward(kActorOnly, seeds, weights(kActor));
        Backward(kCriticOnly, seeds, weights(kCritic));
      } else {
        // Nothing is carried, so each head's weights can go into its seeds.
        for (const Head head : {kActor, kCritic}) {
          seeds[head] = seeds[head].mul(weights(head).gradient.reshape({-1, 1}));
        }
        Backward(kBoth, seeds, {.gradient = at::ones({config_.envs, config_.steps}, options_)});
      }
      rollout_.clear();
      for (const auto& [slot, shape] : kernels_) {
        if (IsLearned(slot)) gradients_[slot].copy_(KernelsToStoredOrder(shape, gradients_[slot]));
      }
      Download(gradient_, gradient.MutableValues<Real>());
    });
  }

  absl::Status SaveTraces(std::span<Real> traces) const override {
    return Guarded([&] {
      for (const auto& [offset, trace] : traces_) {
        const auto& [values, kernel] = trace;
        Columns(traces, offset, values)
            .copy_(kernel ? KernelsToStoredOrder(*kernel, values) : values);
      }
    });
  }

  absl::Status RestoreTraces(std::span<const Real> traces) override {
    return Guarded([&] {
      for (const auto& [offset, trace] : traces_) {
        const auto& [values, kernel] = trace;
        values.copy_(Columns(traces, offset, values));
        if (kernel) values.copy_(KernelsToWorkingOrder(*kernel, values));
      }
    });
  }

  absl::StatusOr<double> TraceSquareSum() const override {
    double sum = 0;
    ELIGO_RETURN_IF_ERROR(Guarded([&] {
      for (const auto& [offset, trace] : traces_) {
        sum += trace.values.square().sum(at::kDouble).template item<double>();
      }
    }));
    return sum;
  }

 private:
  static constexpr at::ScalarType kType = c10::CppTypeToScalarType<Real>::value;

  struct Trace {
    Tensor values;                  // [envs, size]
    const Shape* kernel = nullptr;  // If it is of a conv2d's weight.
  };

  // Every use of LibTorch goes through here.
  template <typename Function>
  absl::Status Guarded(const Function& function) const {
    const auto failure = [&](absl::StatusCode code, std::string_view what) {
      const std::string where =
          running_ ? absl::StrCat(" in node \"", absl::Utf8SafeCEscape(running_->name), "\"") : "";
      return absl::Status(code, absl::StrCat("the torch backend failed", where, ": ", what));
    };
    try {
      ComputeOnThisThreadOnly();
      const c10::InferenceMode no_autograd;
      function();
      return absl::OkStatus();
    } catch (const c10::OutOfMemoryError& error) {
      return failure(absl::StatusCode::kResourceExhausted, error.what_without_backtrace());
    } catch (const c10::Error& error) {
      return failure(absl::StatusCode::kInternal, error.what_without_backtrace());
    } catch (const std::exception& error) {
      return failure(absl::StatusCode::kInternal, error.what());
    }
  }

  void Allocate() {
    options_ = at::TensorOptions(kType).device(at::Device(config_.device));
    parameters_ = at::empty({graph_.parameters.total_size()}, options_);
    gradient_ = at::empty({graph_.gradient.total_size()}, options_);
    observations_ = at::zeros({config_.envs, config_.steps, graph_.observation_size()}, kType);
    for (int slot = 0; slot < graph_.parameters.slots(); ++slot) {
      const Shape* kernel = kernels_.contains(slot) ? &kernels_[slot] : nullptr;
      const Shape& shape = graph_.parameters[slot].shape;
      tensors_.push_back(
          Slot(parameters_, graph_.parameters, slot).view(kernel ? Shape{shape[0], -1} : shape));
      gradients_.push_back(Slot(gradient_, graph_.gradient, slot));
      for (const int64_t offset : layout_.offsets[slot]) {
        if (offset == kNone || traces_.contains(offset)) continue;
        traces_[offset] = {at::zeros({config_.envs, graph_.gradient.size(slot)}, options_), kernel};
      }
    }
  }

  static Tensor Slot(const Tensor& list, const Manifest& manifest, int slot) {
    return list.narrow(0, manifest.offset(slot), manifest.size(slot));
  }

  // The caller's memory as a vector.
  static Tensor Borrow(std::span<const Real> values) {
    return at::from_blob(const_cast<Real*>(values.data()), {std::ssize(values)}, kType);
  }

  // Always a copy: MKL's last bits can depend on the alignment of what it reads.
  Tensor Upload(std::span<const Real> values) const {
    const Tensor host = at::empty({std::ssize(values)}, kType);
    std::ranges::copy(values, host.data_ptr<Real>());
    return host.to(options_);
  }

  static void Download(const Tensor& tensor, std::span<Real> values) {
    const Tensor host = tensor.cpu().contiguous();
    std::copy_n(host.const_data_ptr<Real>(), values.size(), values.data());
  }

  // [steps, envs, n] → [envs, steps, n]
  Tensor ByEnvironment(std::span<const Real> values) const {
    return Upload(values).view({config_.steps, config_.envs, -1}).transpose(0, 1).contiguous();
  }

  // Where one trace lies in the saved form.
  Tensor Columns(std::span<const Real> saved, int64_t offset, const Tensor& trace) const {
    return Borrow(saved).view({config_.envs, layout_.size}).narrow(1, offset, trace.size(1));
  }

  bool IsLearned(int slot) const { return slot != kNone && !graph_.gradient[slot].unset; }

  bool AnyInputLearns(const Node& node) const {
    return std::ranges::any_of(node.inputs, [&](int input) { return learns_[input]; });
  }

  // The trace that a pass over these heads adds to. Undefined if there is none.
  Tensor TraceOf(int slot, Heads heads) const {
    for (const Head head : {kActor, kCritic}) {
      const int64_t offset = layout_.offsets[slot][head];
      if (heads[head] && offset != kNone) return traces_.at(offset).values;
    }
    return {};
  }

  // The forward pass of what the heads need, by node.
  std::vector<Call> Run(Heads heads, const Tensor& observations) {
    const int64_t batch = observations.numel() / graph_.observation_size();
    std::vector<Call> calls(graph_.nodes.size());
    calls[0].output = observations.view(Batched(batch, graph_.nodes[0].shape));
    for (size_t i = 1; i < calls.size(); ++i) {
      const Node& node = graph_.nodes[i];
      if (!Feeds(node, heads)) continue;
      Call& call = calls[i];
      running_ = call.node = &node;
      for (const int input : node.inputs) call.inputs.push_back(calls[input].output);
      if (node.weight != kNone) call.weight = tensors_[node.weight];
      if (node.bias != kNone) call.bias = tensors_[node.bias];
      if (node.inputs.empty()) call.output = call.weight.expand(Batched(batch, node.shape));
      Forward(call);
    }
    running_ = nullptr;
    return calls;
  }

  // One backward pass over the rollout, for heads that have the same weights.
  void Backward(Heads heads, const std::array<Tensor, kHeads>& seeds, const TraceWeights& weights) {
    for (int slot = 0; slot < graph_.gradient.slots(); ++slot) {
      const Tensor trace = TraceOf(slot, heads);
      if (trace.defined()) SpendTrace(weights, gradients_[slot], trace);
    }

    std::vector<Tensor> errors(graph_.nodes.size());
    const auto add_error = [&](int node, const Tensor& error) {
      if (learns_[node]) errors[node] = errors[node].defined() ? errors[node].add(error) : error;
    };
    if (heads[kActor]) {
      int64_t start = 0;
      for (const int node : graph_.policy) {
        const int64_t size = ElementCount(graph_.nodes[node].shape);
        add_error(node, seeds[kActor].narrow(1, std::exchange(start, start + size), size));
      }
    }
    if (heads[kCritic]) add_error(graph_.value, seeds[kCritic]);

    for (size_t i = errors.size(); i-- > 0;) {
      const Tensor error = std::move(errors[i]);
      if (!error.defined()) continue;
      const Node& node = *(running_ = &graph_.nodes[i]);
      const Call& call = rollout_[i];
      if (IsLearned(node.weight)) {
        AddSamples(WeightGradients(call, error), weights, gradients_[node.weight],
                   TraceOf(node.weight, heads));
      }
      if (IsLearned(node.bias)) {
        AddSamples(BiasGradients(call, error), weights, gradients_[node.bias],
                   TraceOf(node.bias, heads));
      }
      if (!AnyInputLearns(node)) continue;
      const std::vector<Tensor> input_errors = InputErrors(call, error);
      for (size_t k = 0; k < input_errors.size(); ++k) add_error(node.inputs[k], input_errors[k]);
    }
    running_ = nullptr;
  }

  const Graph graph_;
  const BackendConfig config_;
  const TraceLayout layout_;
  std::vector<bool> learns_;      // By node: whether it or anything before it has a learned tensor.
  std::map<int, Shape> kernels_;  // The weights of conv2d nodes, by slot.

  at::TensorOptions options_;
  Tensor parameters_;
  Tensor gradient_;
  std::vector<Tensor> tensors_;      // By slot, views of parameters_ in their shapes.
  std::vector<Tensor> gradients_;    // By slot, flat views of gradient_.
  std::map<int64_t, Trace> traces_;  // By offset in the layout.

  Tensor observations_;            // [envs, steps, size], on the host.
  std::vector<Call> rollout_;      // From Evaluate to Learn.
  const Node* running_ = nullptr;  // What an exception is blamed on.
};

}  // namespace
}  // namespace eligo::torch_backend

const eligo::TorchModule* EligoTorchModule() {
  using eligo::torch_backend::TorchBackend;
  static constexpr eligo::TorchModule kModule = {
      .factories = {&TorchBackend<float>::Create, &TorchBackend<double>::Create}};
  return &kModule;
}
