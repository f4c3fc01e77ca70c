eligo_library(eligo_algorithms game_job.cc prepare.cc)
target_link_libraries(eligo_algorithms PUBLIC eligo_device eligo_games eligo_rollout eligo_starting PRIVATE eligo_export)

add_subdirectory(ppo)
add_subdirectory(sac)
add_subdirectory(traces)
