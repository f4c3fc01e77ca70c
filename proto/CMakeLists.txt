# Everything that must exist before a source file can be parsed, for the linter's sake.
add_custom_target(eligo_generated)

# eligo_proto_library(TARGET FOLDER [GRPC] FILES NAME...): compiles FOLDER/NAME.proto, to messages or,
# with GRPC, to service stubs.
function(eligo_proto_library target folder)
  cmake_parse_arguments(PARSE_ARGV 2 arg "GRPC" "" "FILES")
  set(out ${CMAKE_CURRENT_BINARY_DIR})
  set(extension pb)
  set(flags --cpp_out=${out})
  if(arg_GRPC)
    set(extension grpc.pb)
    set(flags --grpc_out=${out} --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>)
  endif()
  set(sources)
  foreach(name IN LISTS arg_FILES)
    set(stem ${out}/${folder}/${name}.${extension})
    add_custom_command(
      OUTPUT ${stem}.cc ${stem}.h
      COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/proto
              ${flags} ${folder}/${name}.proto
      DEPENDS ${folder}/${name}.proto
      WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
    list(APPEND sources ${stem}.cc)
  endforeach()
  add_custom_target(${target}_sources DEPENDS ${sources})
  add_dependencies(eligo_generated ${target}_sources)
  eligo_library(${target} ${sources})
  add_dependencies(${target} ${target}_sources)
  target_include_directories(${target} SYSTEM PUBLIC ${out})
  target_compile_options(${target} PRIVATE -w)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_UNIQUE_ID ELIGO_FILE UNITY_BUILD_CODE_BEFORE_INCLUDE
    "#include \"${PROJECT_SOURCE_DIR}/proto/unity.h\"")
endfunction()

eligo_proto_library(eligo_proto eligo/v1 FILES checkpoint job model round rule status task tensor worker)
target_link_libraries(eligo_proto PUBLIC protobuf::libprotobuf)

eligo_proto_library(eligo_service_proto eligo/v1 FILES job_service worker_service)
target_link_libraries(eligo_service_proto PUBLIC eligo_proto)

eligo_proto_library(eligo_grpc eligo/v1 GRPC FILES job_service worker_service)
target_link_libraries(eligo_grpc PUBLIC eligo_service_proto gRPC::grpc++)
