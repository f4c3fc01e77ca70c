#pragma once

#include <cstdint>
#include <stdexcept>

#include "core/base/random.h"

namespace eligo::torch_backend {

#ifdef __CUDACC__
template <typename Body>
__global__ void Each(int64_t count, Body body) {
  const int64_t index = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  if (index < count) body(index);
}
#endif

// Calls the body for each index below `count`, in any order: on the CUDA stream or, without one,
// here.
template <typename Body>
void ForEach([[maybe_unused]] void* cuda_stream, int64_t count, Body body) {
#ifdef __CUDACC__
  if (cuda_stream != nullptr) {
    constexpr int kThreads = 128;
    const auto blocks = static_cast<unsigned>((count + kThreads - 1) / kThreads);
    Each<<<blocks, kThreads, 0, static_cast<cudaStream_t>(cuda_stream)>>>(count, body);
    const cudaError_t error = cudaGetLastError();
    if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
    return;
  }
#endif
  for (int64_t index = 0; index < count; ++index) body(index);
}

}  // namespace eligo::torch_backend
