eligo_library(eligo_envs factory.cc history.cc replay.cc saved_state.cc)
target_link_libraries(eligo_envs PUBLIC eligo_proto absl::statusor PRIVATE eligo_job absl::crc32c)
# Without traps to preserve, the tasks' conditions become vector selects. No result changes.
set_source_files_properties(factory.cc PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math"
                                                  SKIP_PRECOMPILE_HEADERS ON)
