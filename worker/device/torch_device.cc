// A device's memory and networks, from LibTorch.
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>

#include <list>
#include <optional>
#include <utility>
#include <vector>

#include "core/base/status_macros.h"
#include "worker/backends/torch/export.h"
#include "worker/backends/torch/guard.h"
#include "worker/backends/torch/model_traces.h"
#include "worker/device/device.h"

namespace eligo::device {
namespace {

using at::Tensor;

Tensor ViewOf(const void* memory, at::IntArrayRef shape, const at::TensorOptions& options) {
  const at::Device device = options.device().is_cpu() ? at::kCPU : options.device();
  // Naming the target spares LibTorch from asking CUDA where the memory is.
  return at::for_blob(const_cast<void*>(memory), shape)
      .options(options.device(device))
      .target_device(device)
      .make_tensor();
}

class DeviceNetwork final : public Network {
 public:
  // A failure sets `blamed` to its node.
  DeviceNetwork(Operations& device, const Graph& graph, const NetworkConfig& config,
                const TraceLayout& traces, const Node*& blamed)
      : device_(device),
        blamed_(blamed),
        sequences_(config.envs),
        steps_(config.steps),
        model_(graph, config) {
    model_.Allocate();
    traces_.emplace(model_, traces);
  }

  void SetParameters(const void* parameters) override {
    Launch(
        [=, this] { model_.SetParameters(Reals(parameters, {graph().parameters.total_size()})); });
  }

  void Act(int64_t count, const void* inputs, void* states, void* policy) override {
    Launch([=, this] { Put(model_.Policy(Inputs(inputs, count), States(states, count)), policy); });
  }

  void Values(int64_t count, const void* inputs, const void* states, void* values) override {
    Launch([=, this] { Put(model_.Values(Inputs(inputs, count), States(states, count)), values); });
  }

  void Unroll(const void* inputs, const void* first_states, const bool* ended) override {
    Launch([=, this] {
      model_.Record(Inputs(inputs, sequences_ * steps_), States(first_states, sequences_),
                    ViewOf(ended, {sequences_, steps_, 1}, model_.options().dtype(at::kBool)));
    });
  }

  void Read(void* policy, void* values, void* later_states) override {
    Launch([=, this] {
      if (policy != nullptr) Put(model_.RecordedPolicy(), policy);
      if (values != nullptr) Put(model_.RecordedValues(), values);
      if (later_states != nullptr && graph().state_size > 0) {
        Put(model_.RecordedStates(), later_states);
      }
    });
  }

  void Backward(ByHead output_gradients, void* gradient) override {
    Launch([=, this] {
      model_.Backward(AtOutputs(output_gradients));
      Put(model_.gradient(), gradient);
    });
  }

  void Learn(ByHead output_gradients, ByHead gradient_coefficients, ByHead carry_coefficients,
             void* gradient) override {
    Launch([=, this] {
      const auto coefficients = [&](const void* ByHead::* head) {
        return torch_backend::TraceCoefficients{
            Reals(gradient_coefficients.*head, {sequences_, steps_}),
            Reals(carry_coefficients.*head, {sequences_, steps_})};
      };
      traces_->Learn(AtOutputs(output_gradients),
                     {coefficients(&ByHead::actor), coefficients(&ByHead::critic)});
      Put(model_.gradient(), gradient);
    });
  }

  void SquareSumOfTraces(double* sum) override {
    Launch([=, this] { Put(traces_->SquareSum(), sum); });
  }
  void SaveTraces(std::span<std::byte> traces) override {
    Launch([=, this] { traces_->Save(traces); });
  }
  void RestoreTraces(std::span<const std::byte> traces) override {
    Launch([=, this] { traces_->Restore(traces); });
  }

 private:
  void Launch(std::function<void()> work) {
    device_.Launch([this, work = std::move(work)](void* /*cuda_stream*/) {
      try {
        work();
      } catch (...) {
        blamed_ = model_.running();
        throw;
      }
    });
  }

  const Graph& graph() const { return model_.graph(); }

  Tensor Reals(const void* memory, at::IntArrayRef shape) const {
    return ViewOf(memory, shape, model_.options());
  }
  Tensor Inputs(const void* inputs, int64_t count) const {
    return Reals(inputs, {count, graph().observation_size()});
  }
  Tensor States(const void* states, int64_t count) const {
    return graph().state_size == 0 ? Tensor() : Reals(states, {count, graph().state_size});
  }
  torch_backend::Model::OutputGradients AtOutputs(ByHead gradients) const {
    return {Reals(gradients.actor, {sequences_ * steps_, graph().policy_size()}),
            Reals(gradients.critic, {sequences_ * steps_, 1})};
  }
  static void Put(const Tensor& values, void* place) {
    ViewOf(place, values.sizes(), values.options()).copy_(values);
  }

  Operations& device_;
  const Node*& blamed_;
  const int64_t sequences_;
  const int64_t steps_;
  torch_backend::Model model_;
  std::optional<torch_backend::ModelTraces> traces_;
};

class TorchDevice final : public Device {
 public:
  TorchDevice(const std::string& name, const QueueFactory& make_queue)
      : name_(name),
        bytes_(at::TensorOptions(at::kByte).device(at::Device(name))),
        queue_(make_queue  ? make_queue()
               : is_cuda() ? MakeGpuQueue(bytes_.device().index())
                           : std::make_unique<Queue>()) {}

  absl::Status Guard(absl::FunctionRef<void()> work) override {
    return torch_backend::Guarded(work, blamed_);
  }

  Queue& queue() override { return *queue_; }

  void Launch(std::function<void(void*)> kernel) override {
    void* const stream = is_cuda() ? queue_->cuda_stream() : nullptr;
    queue_->Launch(
        [stream, kernel = std::move(kernel)] { torch_backend::Compute([&] { kernel(stream); }); });
  }

  Network& MakeNetwork(const Graph& graph, int sequences, int steps,
                       const TraceLayout& traces) override {
    queue_->Allocating([&] {
      networks_.emplace_back(*this, graph, NetworkConfig{sequences, steps, name_}, traces, blamed_);
    });
    return networks_.back();
  }

 private:
  bool is_cuda() const { return bytes_.device().is_cuda(); }

  void* Keep(int64_t bytes, const at::TensorOptions& options) {
    queue_->Allocating([&] { blocks_.push_back(at::zeros({bytes}, options)); });
    return blocks_.back().data_ptr();
  }
  void* AllocateBytes(int64_t bytes) override { return Keep(bytes, bytes_); }
  void* PinnedBytes(int64_t bytes) override {
    return Keep(bytes, at::TensorOptions(at::kByte).pinned_memory(is_cuda()));
  }

  void Copy(const void* from, void* to, int64_t bytes, bool up) override {
    if (bytes == 0) return;
    Launch([=, there = bytes_](void* /*cuda_stream*/) {
      const at::TensorOptions here(at::kByte);
      ViewOf(to, {bytes}, up ? there : here)
          .copy_(ViewOf(from, {bytes}, up ? here : there), /*non_blocking=*/true);
    });
  }

  const std::string name_;
  const at::TensorOptions bytes_;
  const Node* blamed_ = nullptr;
  std::vector<Tensor> blocks_;
  std::list<DeviceNetwork> networks_;
  // Last, so that its work has ended before any memory is freed.
  const std::unique_ptr<Queue> queue_;
};

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const std::string& name,
                                                   const QueueFactory& make_queue) {
  std::unique_ptr<Device> device;
  ELIGO_RETURN_IF_ERROR(
      torch_backend::Guarded([&] { device = std::make_unique<TorchDevice>(name, make_queue); }));
  return device;
}

}  // namespace

ELIGO_EXPORT const Devices kEligoDevices = {&OpenDevice, &StepBuiltin, &Ascend};

}  // namespace eligo::device
