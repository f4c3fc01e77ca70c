eligo_library(eligo_games decisions.cc game.cc match.cc minds.cc opponents.cc roles.cc scoring.cc
  survey.cc)
target_link_libraries(eligo_games PUBLIC eligo_rollout)
