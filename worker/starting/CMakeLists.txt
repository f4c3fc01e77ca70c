eligo_library(eligo_starting first_weights.cc reordering.cc warm_start.cc)
target_link_libraries(eligo_starting PUBLIC eligo_core eligo_envs eligo_model)
