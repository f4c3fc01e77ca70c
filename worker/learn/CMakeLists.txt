eligo_library(eligo_learn
  actor.cc checked_environment.cc conformance.cc device_shard.cc distribution.cc evaluate.cc kernels.cc
  plan.cc shard_state.cc trace_shard.cc)
target_link_libraries(eligo_learn PUBLIC eligo_core eligo_model eligo_backends eligo_envs
                                  PRIVATE eligo_export eligo_job absl::crc32c)
# Without traps to preserve, the compiler may compute both sides of a choice, and so vectorise it.
set_source_files_properties(distribution.cc kernels.cc PROPERTIES
                            COMPILE_OPTIONS "-O3;-fno-trapping-math" SKIP_PRECOMPILE_HEADERS ON)
