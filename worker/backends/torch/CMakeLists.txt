# The package warns about these, none of which matters here. It takes TORCH_CUDA_ARCH_LIST.
set(kineto_LIBRARY unused)
set(CUDA_NVRTC_SHORTHASH unused)
unset(CMAKE_CUDA_ARCHITECTURES CACHE)
# GLOBAL for the tests that hold the literal rule. Nothing else links LibTorch.
find_package(Torch REQUIRED GLOBAL)

# The folders that run on a device add their own files to these two.
add_library(eligo_kernels OBJECT)
add_library(eligo_torch MODULE activations.cc contractions.cc guard.cc min_gru.cc model.cc model_traces.cc operations.cc
            torch_network.cc)
target_link_libraries(eligo_torch PRIVATE eligo_kernels eligo_network torch)
set_target_properties(eligo_torch PROPERTIES UNITY_BUILD ${ELIGO_UNITY} UNITY_BUILD_BATCH_SIZE 16)
if(NOT ELIGO_SANITIZE)
  target_link_options(eligo_torch PRIVATE LINKER:--no-undefined)
endif()

# eligo_add_kernels(SOURCE...): files that are CUDA in a build for GPUs, and plain C++ in any other.
function(eligo_add_kernels)
  target_sources(eligo_kernels PRIVATE ${ARGN})
  if(ELIGO_CUDA)
    list(TRANSFORM ARGN PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/ OUTPUT_VARIABLE paths)
    set_source_files_properties(${paths} TARGET_DIRECTORY eligo_kernels PROPERTIES LANGUAGE CUDA)
  endif()
endfunction()

if(ELIGO_CUDA)
  set_target_properties(eligo_kernels PROPERTIES CUDA_ARCHITECTURES OFF CUDA_STANDARD 20 CUDA_VISIBILITY_PRESET hidden)
  # No fused multiply-add, so that a task's physics gives the bits that it gives on the CPU.
  target_compile_options(eligo_kernels PRIVATE --expt-relaxed-constexpr --extended-lambda --fmad=false
                                               -Xcompiler=-fPIC,-ffp-contract=off)
  target_link_libraries(eligo_torch PRIVATE CUDA::cudart)
endif()
