# The package warns about these, none of which matters here. It takes TORCH_CUDA_ARCH_LIST.
set(kineto_LIBRARY unused)
set(CUDA_NVRTC_SHORTHASH unused)
unset(CMAKE_CUDA_ARCHITECTURES CACHE)
# GLOBAL for the tests that hold the literal rule. Nothing else links LibTorch.
find_package(Torch REQUIRED GLOBAL)

set(kernels rollout/rule_kernels.cc rollout/task_kernels.cc)
add_library(eligo_kernels OBJECT ${kernels})

add_library(eligo_torch MODULE
  guard.cc model.cc module.cc operations.cc torch_backend.cc traces.cc rollout/rollout.cc rollout/stage.cc)
target_link_libraries(eligo_torch PRIVATE eligo_backend eligo_kernels torch)
target_precompile_headers(eligo_torch PRIVATE <ATen/core/Tensor.h>)
if(NOT ELIGO_SANITIZE)
  target_link_options(eligo_torch PRIVATE LINKER:--no-undefined)
endif()

if(NOT ELIGO_CUDA)
  target_sources(eligo_torch PRIVATE no_gpu.cc)
  return()
endif()

set_source_files_properties(${kernels} PROPERTIES LANGUAGE CUDA)
set_target_properties(eligo_kernels PROPERTIES CUDA_ARCHITECTURES OFF CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
# No fused multiply-add, so that a task's physics gives the bits that it gives on the processor.
target_compile_options(eligo_kernels PRIVATE --expt-relaxed-constexpr --extended-lambda --fmad=false
                                             -Xcompiler=-fPIC,-ffp-contract=off)

find_path(NCCL_INCLUDE_DIR nccl.h REQUIRED)
find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 REQUIRED)
target_sources(eligo_torch PRIVATE cuda/gpu.cc ../../collective/nccl_group.cc)
target_include_directories(eligo_torch SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
target_link_libraries(eligo_torch PRIVATE CUDA::cudart ${NCCL_LIBRARY})
