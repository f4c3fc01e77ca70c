# The bridge's Python side travels inside the program.
file(GLOB python_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/gymnasium/python
     gymnasium/python/eligo_bridge/*.py)
list(APPEND python_sources __main__.py)
list(TRANSFORM python_sources PREPEND gymnasium/python/ OUTPUT_VARIABLE python_paths)
set(package ${CMAKE_CURRENT_BINARY_DIR}/bridge_package)
add_custom_command(
  OUTPUT ${package}.cc
  COMMAND ${CMAKE_COMMAND} -E tar cf ${package}.zip --format=zip --mtime=2000-01-01 ${python_sources}
  COMMAND ${CMAKE_COMMAND} -DINPUT=${package}.zip -DOUTPUT=${package}.cc -DNAME=BridgePackage
          -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  DEPENDS ${python_paths} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/gymnasium/python
  VERBATIM)

eligo_library(eligo_envs
  as_trained.cc matching.cc
  checked_environment.cc conformance.cc history.cc lockstep.cc logbook.cc random_play.cc replay.cc
  rewinding.cc saved_state.cc trial.cc
  kinds/builtin.cc kinds/factory.cc kinds/plugin.cc
  gymnasium/bridge.cc gymnasium/child.cc gymnasium/code_folder.cc gymnasium/interpreter.cc
  gymnasium/launcher.cc gymnasium/output_pipe.cc gymnasium/tutor.cc ${package}.cc)
target_link_libraries(eligo_envs PUBLIC eligo_proto absl::statusor
                      PRIVATE eligo_core absl::crc32c absl::time ${CMAKE_DL_LIBS})
# Without traps to preserve, the tasks' conditions become vector selects. No result changes.
set_source_files_properties(kinds/builtin.cc PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math"
                                                  SKIP_PRECOMPILE_HEADERS ON)
