eligo_library(eligo_backend trace_layout.cc)
target_link_libraries(eligo_backend PUBLIC eligo_tensor)

add_subdirectory(simd)
add_subdirectory(torch)
