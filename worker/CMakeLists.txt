add_subdirectory(envs)
add_subdirectory(model)
add_subdirectory(backends)
add_subdirectory(learn)
