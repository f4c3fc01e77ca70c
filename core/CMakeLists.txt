# Free of Protobuf, so that the torch module can link it without registering the schema a second time.
add_library(eligo_tensor STATIC base/buffer.cc base/finite.cc tensor/manifest.cc tensor/moments.cc
            tensor/normalizer.cc tensor/tensor_list.cc)
set_target_properties(eligo_tensor PROPERTIES UNITY_BUILD ${ELIGO_UNITY} UNITY_BUILD_RELOCATABLE ON)
target_link_libraries(eligo_tensor PUBLIC absl::statusor absl::strings)
target_compile_options(eligo_tensor PRIVATE -O3)

eligo_library(eligo_core
  base/files.cc base/folder_lock.cc base/machine.cc base/sha256.cc base/spool.cc base/thread_pool.cc
  formats/code_archive.cc formats/policy.cc formats/progress_csv.cc formats/safetensors.cc formats/sections.cc
  formats/shard_state.cc
  job/resume.cc job/schedule.cc
  protocol/chunks.cc protocol/figures.cc protocol/footprint.cc protocol/job_files.cc protocol/protocol.cc
  protocol/update_cursor.cc
  tensor/hash.cc tensor/manifest_proto.cc tensor/optimizer.cc tensor/shard_sum.cc)
target_link_libraries(eligo_core
  PUBLIC eligo_job eligo_proto eligo_tensor absl::str_format Threads::Threads
  PRIVATE absl::cord absl::crc32c nlohmann_json::nlohmann_json OpenSSL::Crypto utf8_range::utf8_validity ZLIB::ZLIB)
set_source_files_properties(tensor/optimizer.cc PROPERTIES COMPILE_OPTIONS -O3 SKIP_PRECOMPILE_HEADERS ON)

# Whatever can change a job's bits: the code of both sides, its flags, and the libraries' versions.
set(patterns cmake/settings.cmake tools/locks/torch.txt tools/locks/cuda.txt proto/*.proto)
foreach(folder IN ITEMS core server/training worker)
  list(APPEND patterns ${folder}/*.cc ${folder}/*.h ${folder}/*.py ${folder}/CMakeLists.txt)
endforeach()
list(TRANSFORM patterns PREPEND ${PROJECT_SOURCE_DIR}/)
file(GLOB_RECURSE counted ${patterns})
add_custom_command(
  OUTPUT build_id.cc
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=build_id.cc -DVERSION=${PROJECT_VERSION} "-DSOURCES=${counted}"
          "-DCOMPILER=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_CXX_FLAGS}"
          -P ${PROJECT_SOURCE_DIR}/cmake/build_id.cmake
  DEPENDS ${counted}
  VERBATIM)
add_library(eligo_build_id STATIC build_id.cc)

add_subdirectory(job)
add_subdirectory(learning)
add_subdirectory(metrics)
add_subdirectory(report)
add_subdirectory(rpc)
