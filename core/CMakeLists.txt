# Free of Protobuf, so that the torch module can link it without registering the schema a second time.
eligo_library(eligo_tensor buffer.cc manifest.cc moments.cc tensor_list.cc)
target_link_libraries(eligo_tensor PUBLIC absl::statusor absl::strings)
target_compile_options(eligo_tensor PRIVATE -O3)

eligo_library(eligo_core manifest_proto.cc schedule.cc)
target_link_libraries(eligo_core PUBLIC eligo_proto eligo_tensor)

add_subdirectory(job)
