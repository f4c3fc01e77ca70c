# Most of a file's compile time goes into the same few third-party headers. So they are precompiled, and
# a library's files are compiled in batches, which instantiate their templates once. Files still include
# what they use, and a name in an anonymous namespace must be unique within its library.

# eligo_precompile(TARGET [HEADER...]): precompiles the common headers and these, with this folder's flags.
function(eligo_precompile target)
  file(CONFIGURE OUTPUT ${target}.cc CONTENT "")
  add_library(${target} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${target}.cc)
  target_link_libraries(${target} PRIVATE protobuf::libprotobuf)
  target_precompile_headers(
    ${target} PRIVATE
    <algorithm> <filesystem> <functional> <map> <mutex> <set> <span> <thread> <variant>
    <absl/status/statusor.h> <absl/strings/str_format.h> <absl/strings/str_join.h>
    <google/protobuf/descriptor.pb.h> <google/protobuf/map_entry.h> <google/protobuf/map_field.h>
    ${ARGN})
endfunction()

eligo_precompile(eligo_headers)

function(eligo_compile_quickly target)
  target_precompile_headers(${target} REUSE_FROM eligo_headers)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${ELIGO_UNITY} UNITY_BUILD_BATCH_SIZE 24
                                             UNITY_BUILD_RELOCATABLE ON)
endfunction()

# eligo_library(TARGET SOURCE...): a static library.
function(eligo_library target)
  add_library(${target} STATIC ${ARGN})
  eligo_compile_quickly(${target})
  target_link_libraries(${target} PRIVATE $<COMPILE_ONLY:protobuf::libprotobuf>)
endfunction()

# eligo_program(TARGET SOURCE...): an executable.
function(eligo_program target)
  add_executable(${target} ${ARGN})
  eligo_compile_quickly(${target})
endfunction()
