add_subdirectory(envs)
add_subdirectory(model)
add_subdirectory(export)
add_subdirectory(backends)
add_subdirectory(learn)

# The protocol's side of a worker, which knows no model and no transport.
eligo_library(eligo_worker assignment.cc worker.cc)
target_link_libraries(eligo_worker PUBLIC eligo_core)

add_custom_command(
  OUTPUT build_id.cc
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=build_id.cc -DVERSION=${PROJECT_VERSION}
          "-DCOMPILER=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_CXX_FLAGS}"
          -DROOT=${PROJECT_SOURCE_DIR} -P ${PROJECT_SOURCE_DIR}/cmake/build_id.cmake
  DEPENDS eligo_core eligo_envs eligo_learn eligo_model eligo_simd eligo_tensor
          $<TARGET_NAME_IF_EXISTS:eligo_torch>
  VERBATIM)
eligo_library(eligo_local_machine local_machine.cc build_id.cc)
target_link_libraries(eligo_local_machine PUBLIC eligo_worker eligo_learn)

eligo_library(eligo_worker_connection connection.cc metrics.cc)
target_link_libraries(eligo_worker_connection PUBLIC eligo_channel eligo_metrics eligo_worker)
