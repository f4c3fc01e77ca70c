eligo_library(eligo_algorithms prepare.cc)
target_link_libraries(eligo_algorithms PUBLIC eligo_device eligo_rollout eligo_starting PRIVATE eligo_export)

add_subdirectory(ppo)
add_subdirectory(sac)
add_subdirectory(traces)
