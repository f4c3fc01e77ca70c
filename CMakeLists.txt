cmake_minimum_required(VERSION 3.27)
project(eligo VERSION 0.1.0 LANGUAGES CXX)

option(ELIGO_BUILD_TESTS "Build the tests and the benchmarks" ON)
option(ELIGO_CUDA "Build for GPUs, with a LibTorch for CUDA and NCCL" OFF)
set(ELIGO_SANITIZE "" CACHE STRING "What to pass to -fsanitize=")

if(ELIGO_CUDA)
  set(TORCH_CUDA_ARCH_LIST "8.0;9.0+PTX" CACHE STRING "The GPUs to compile for")
  enable_language(CUDA)
endif()

include(cmake/settings.cmake)
include(cmake/dependencies.cmake)
include(cmake/library.cmake)

add_subdirectory(proto)
add_subdirectory(core)
add_subdirectory(server)
add_subdirectory(worker)
add_subdirectory(client)
add_subdirectory(cli)
include(cmake/install.cmake)

if(ELIGO_BUILD_TESTS)
  enable_testing()
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()
