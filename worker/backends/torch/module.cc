#include "worker/backends/torch/module.h"

#include "worker/backends/torch/gpu.h"
#include "worker/backends/torch/rollout/rollout.h"
#include "worker/backends/torch/torch_backend.h"

namespace inside = eligo::torch_backend;

const eligo::TorchModule* EligoTorchModule() {
  static constexpr eligo::TorchModule kModule = {
      .factories = {&inside::MakeBackend<float>, &inside::MakeBackend<double>},
      .make_rollout = &inside::MakeRollout,
      .open_gpu = &inside::OpenGpu};
  return &kModule;
}
