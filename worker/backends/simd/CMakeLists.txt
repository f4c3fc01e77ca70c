eligo_library(eligo_simd attention_layers.cc batch_norm_layer.cc dense_layer.cc layers.cc lowering.cc
              min_gru_layer.cc mixing_layers.cc recurrent_backward.cc simd_network.cc sizing.cc storage.cc)
target_link_libraries(eligo_simd PUBLIC eligo_model eligo_network PRIVATE eligo_core eligo_simd_kernels)

# Compiled once for each instruction set, and has no use for the precompiled headers.
add_library(eligo_simd_kernels STATIC kernels.cc)
target_link_libraries(eligo_simd_kernels PRIVATE hwy::hwy)
