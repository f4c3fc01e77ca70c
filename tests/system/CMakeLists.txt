if(ELIGO_SANITIZE STREQUAL "thread")
  return()
endif()

# One CTest test for each file, so that they run side by side. tools/test puts pytest on the PATH.
file(GLOB files test_*.py)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  add_test(NAME system_${name} COMMAND python3 -B -m pytest -q -m "not slow" ${file})
  set_tests_properties(system_${name} PROPERTIES ENVIRONMENT ELIGO_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
endforeach()
add_test(NAME slow CONFIGURATIONS slow COMMAND python3 -B -m pytest -q -m slow ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(slow PROPERTIES ENVIRONMENT ELIGO_BIN=${CMAKE_RUNTIME_OUTPUT_DIRECTORY} TIMEOUT 3600)
set_tests_properties(system_test_gpu PROPERTIES LABELS gpu)

# For the linter's compile commands. test_install.py builds it as a project of its own.
add_library(eligo::client ALIAS eligo_client)
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/client example_client EXCLUDE_FROM_ALL)
