add_subdirectory(envs)
add_subdirectory(model)
add_subdirectory(backends/simd)
add_subdirectory(algorithms)
add_subdirectory(export)

eligo_test(device_test SOURCES collective/nccl_group_test.cc device/stream_queue_test.cc
           LIBRARIES eligo_fake_gpu)
eligo_test(worker_test SOURCES worker_test.cc LIBRARIES eligo_simulation)
