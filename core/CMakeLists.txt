# Free of Protobuf, so that the torch module can link it without registering the schema a second time.
eligo_library(eligo_tensor buffer.cc manifest.cc moments.cc tensor_list.cc)
target_link_libraries(eligo_tensor PUBLIC absl::statusor absl::strings)
target_compile_options(eligo_tensor PRIVATE -O3)

eligo_library(eligo_core
  chunks.cc files.cc machine.cc manifest_proto.cc optimizer.cc policy.cc protocol.cc safetensors.cc
  schedule.cc sha256.cc shard_sum.cc text.cc thread_pool.cc)
target_link_libraries(eligo_core
  PUBLIC eligo_job eligo_proto eligo_tensor absl::str_format Threads::Threads
  PRIVATE absl::cord nlohmann_json::nlohmann_json OpenSSL::Crypto utf8_range::utf8_validity)
set_source_files_properties(optimizer.cc PROPERTIES COMPILE_OPTIONS -O3)

add_subdirectory(job)
add_subdirectory(metrics)
add_subdirectory(report)
add_subdirectory(rpc)
