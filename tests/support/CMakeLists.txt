eligo_library(eligo_toy_job toy_job.cc)
target_link_libraries(eligo_toy_job PUBLIC eligo_worker)

# The production code for streams, graphs and NCCL, on a library of CUDA's and NCCL's interfaces that needs
# no GPU. It is never installed.
set(production collective/nccl_group.cc device/cuda/open_gpu.cc device/cuda/stream_queue.cc)
list(TRANSFORM production PREPEND ${PROJECT_SOURCE_DIR}/worker/)
eligo_library(eligo_fake_gpu fake_gpu/fake_device.cc fake_gpu/fake_nccl.cc ${production})
target_include_directories(eligo_fake_gpu SYSTEM BEFORE PUBLIC fake_gpu)
target_link_libraries(eligo_fake_gpu PUBLIC eligo_core PRIVATE absl::flags absl::time)

eligo_program(trick_worker trick_worker.cc)
target_link_libraries(trick_worker PRIVATE eligo_fake_gpu eligo_local_machine eligo_toy_job
                                           eligo_worker_connection absl::flags_parse)

eligo_proto_library(eligo_later_proto schemas FILES later)
target_link_libraries(eligo_later_proto PUBLIC eligo_proto)

add_library(note_cuda_calls MODULE note_cuda_calls.cc)
target_link_libraries(note_cuda_calls PRIVATE ${CMAKE_DL_LIBS})
