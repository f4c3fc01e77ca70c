# The package warns when it misses a profiler library that is not needed here.
set(kineto_LIBRARY unused)
# GLOBAL for the tests that hold the literal rule. Nothing else links LibTorch.
find_package(Torch REQUIRED GLOBAL)

add_library(eligo_torch MODULE operations.cc torch_backend.cc traces.cc)
target_link_libraries(eligo_torch PRIVATE eligo_backend torch)
target_precompile_headers(eligo_torch PRIVATE <ATen/core/Tensor.h>)
if(NOT ELIGO_SANITIZE)
  target_link_options(eligo_torch PRIVATE LINKER:--no-undefined)
endif()
