eligo_library(eligo_starting first_weights.cc guidance.cc policy_teacher.cc reordering.cc warm_start.cc)
target_link_libraries(eligo_starting PUBLIC eligo_games eligo_rollout)
