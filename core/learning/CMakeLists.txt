# Gradients in, parameters out. It runs in the coordinator, or on a worker that holds all of a job.
eligo_library(eligo_learning
  batch.cc best.cc curve_recorder.cc evaluation_plan.cc learner.cc learner_state.cc replay_index.cc
  tally.cc upkeep.cc)
target_link_libraries(eligo_learning PUBLIC eligo_core)
