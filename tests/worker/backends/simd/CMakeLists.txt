add_library(eligo_simd_reference STATIC graphs.cc reference.cc)
target_link_libraries(eligo_simd_reference PUBLIC eligo_network)
target_compile_options(eligo_simd_reference PRIVATE -O1)

eligo_test(
  simd_network_test
  SOURCES allocations.cc layers_test.cc play.cc simd_network_test.cc
  LIBRARIES eligo_simd eligo_simd_reference hwy::hwy)
