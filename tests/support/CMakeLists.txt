eligo_library(eligo_toy_program toy_program.cc)
target_link_libraries(eligo_toy_program PUBLIC eligo_worker)

eligo_program(trick_worker trick_worker.cc)
target_link_libraries(trick_worker PRIVATE eligo_fake_nccl eligo_local_machine eligo_toy_program
                                           eligo_worker_connection absl::flags_parse)

eligo_proto_library(eligo_later_proto schemas FILES later)
target_link_libraries(eligo_later_proto PUBLIC eligo_proto)
