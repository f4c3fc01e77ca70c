add_subdirectory(envs)
add_subdirectory(model)
add_subdirectory(backends/simd)
add_subdirectory(learn)
