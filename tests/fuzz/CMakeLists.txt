eligo_library(eligo_fuzz_targets game_target.cc targets.cc)
target_link_libraries(eligo_fuzz_targets PUBLIC eligo_coordinator eligo_scripted eligo_service_proto eligo_toy_job
                                                absl::absl_check absl::crc32c nlohmann_json::nlohmann_json)

# Only the fuzz preset can link it.
add_executable(fuzzer EXCLUDE_FROM_ALL fuzzer.cc)
target_link_libraries(fuzzer PRIVATE eligo_fuzz_targets)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
