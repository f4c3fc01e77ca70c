# The host's side, which reaches the rest through the torch module.
eligo_library(eligo_device crew.cc learner.cc shard.cc stage.cc)
target_link_libraries(eligo_device PUBLIC eligo_rollout)

if(NOT ELIGO_TORCH)
  return()
endif()

target_sources(eligo_torch PRIVATE torch_device.cc)
eligo_add_kernels(kernels/ascent.cc kernels/collector.cc kernels/shuffle.cc kernels/tasks.cc)

if(NOT ELIGO_CUDA)
  target_sources(eligo_torch PRIVATE no_gpu.cc)
  return()
endif()

find_path(NCCL_INCLUDE_DIR nccl.h REQUIRED)
find_library(NCCL_LIBRARY NAMES nccl libnccl.so.2 NAMES_PER_DIR REQUIRED)
target_sources(eligo_torch PRIVATE cuda/gpu.cc cuda/open_gpu.cc cuda/stream_queue.cc ../collective/nccl_group.cc)
# tools/lint needs a command of its own for this file, and no other build compiles it.
set_source_files_properties(cuda/gpu.cc TARGET_DIRECTORY eligo_torch PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(eligo_torch SYSTEM PRIVATE ${NCCL_INCLUDE_DIR})
target_link_libraries(eligo_torch PRIVATE ${NCCL_LIBRARY})
