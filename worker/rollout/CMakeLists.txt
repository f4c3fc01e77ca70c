eligo_library(eligo_rollout
  collector.cc distribution.cc evaluate.cc imitator.cc kernels.cc model_flaws.cc notebook.cc observation_rows.cc
  observation_statistics.cc player.cc saved_shard.cc setup.cc)
target_link_libraries(eligo_rollout PUBLIC eligo_backends eligo_core eligo_envs eligo_model)
# Without traps to preserve, the compiler may compute both sides of a choice, and so vectorise it.
set_source_files_properties(distribution.cc kernels.cc PROPERTIES
                            COMPILE_OPTIONS "-O3;-fno-trapping-math" SKIP_PRECOMPILE_HEADERS ON)
