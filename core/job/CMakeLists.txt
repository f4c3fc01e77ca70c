eligo_library(eligo_job binder.cc combinations.cc defaults.cc earlier_defaults.cc format.cc inherit.cc job_file.cc
              metrics.cc option_notes.cc option_variables.cc ppo_defaults.cc resolve.cc sac_defaults.cc scalars.cc
              schema.cc secrets.cc starting_defaults.cc upgrades.cc variation.cc wording.cc yaml_tree.cc ../base/text.cc)
target_link_libraries(eligo_job PUBLIC eligo_proto absl::statusor absl::strings
                      PRIVATE absl::absl_check absl::cord absl::int128 nlohmann_json::nlohmann_json
                              utf8_range::utf8_validity yaml-cpp::yaml-cpp)
