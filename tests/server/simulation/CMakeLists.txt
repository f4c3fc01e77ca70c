eligo_library(eligo_simulation cluster.cc)
target_link_libraries(eligo_simulation PUBLIC eligo_coordinator eligo_toy_job)

eligo_program(simulate checks.cc sharing.cc simulate.cc)
target_link_libraries(simulate PRIVATE eligo_simulation absl::flags_parse)
add_test(NAME simulate COMMAND simulate --seeds=1000)
