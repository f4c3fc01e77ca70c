eligo_program(eligo
  check.cc credentials.cc daemons.cc envs.cc eval.cc job_input.cc local_training.cc main.cc narrator.cc output.cc
  progress_display.cc remote.cc result_file.cc results.cc run_names.cc submission.cc train.cc
  sweep/board.cc sweep/grid.cc sweep/here.cc sweep/on_service.cc sweep/outcome.cc sweep/sweep.cc
  sweep/sweep_file.cc sweep/trials.cc)
target_link_libraries(eligo PRIVATE eligo_client eligo_local_machine eligo_server eligo_worker_connection
                                    eligo_export eligo_report CLI11::CLI11 nlohmann_json::nlohmann_json
                                    OpenSSL::Crypto)
# The parser runs once, and takes a minute to optimise.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
