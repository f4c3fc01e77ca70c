# Most of a file's compile time goes into the same few third-party headers, so they are compiled once.
# Files still include what they use.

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

# eligo_library(TARGET SOURCE...): a static library.
function(eligo_library target)
  add_library(${target} STATIC ${ARGN})
  target_precompile_headers(${target} REUSE_FROM eligo_headers)
  target_link_libraries(${target} PRIVATE $<COMPILE_ONLY:protobuf::libprotobuf>)
endfunction()

# eligo_program(TARGET SOURCE...): an executable.
function(eligo_program target)
  add_executable(${target} ${ARGN})
  target_precompile_headers(${target} REUSE_FROM eligo_headers)
endfunction()
