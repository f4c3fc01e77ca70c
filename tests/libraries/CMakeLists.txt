if(ELIGO_SANITIZE STREQUAL "thread")
  return()
endif()

add_executable(run_model run_model.cc)
target_precompile_headers(run_model REUSE_FROM eligo_test_headers)
target_link_libraries(run_model PRIVATE eligo_export eligo_rollout eligo_starting GTest::gmock)

# tools/test names the Python that has those libraries.
file(GLOB files test_*.py)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  add_test(NAME libraries_${name} COMMAND sh -c "exec \"$LIBRARIES_PYTHON\" -B -m pytest -q -m 'not slow' ${file}")
  set_tests_properties(libraries_${name} PROPERTIES ENVIRONMENT ELIGO_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()
add_test(NAME libraries_slow CONFIGURATIONS slow
         COMMAND sh -c "exec \"$LIBRARIES_PYTHON\" -B -m pytest -q -m slow ${CMAKE_CURRENT_SOURCE_DIR}")
set_tests_properties(libraries_slow PROPERTIES ENVIRONMENT ELIGO_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} TIMEOUT 3600)
