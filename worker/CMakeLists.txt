# The protocol's side of a worker, which knows no model and no transport.
eligo_library(eligo_worker assignment.cc shard_task.cc train_task.cc transcript.cc worker.cc)
target_link_libraries(eligo_worker PUBLIC eligo_learning absl::time)

add_subdirectory(envs)
add_subdirectory(model)
add_subdirectory(export)
add_subdirectory(network)
add_subdirectory(backends)
add_subdirectory(rollout)
add_subdirectory(starting)
add_subdirectory(device)
add_subdirectory(algorithms)
add_subdirectory(process)
