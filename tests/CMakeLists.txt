find_package(GTest CONFIG REQUIRED)
find_library(RAPIDCHECK_LIBRARY rapidcheck REQUIRED)

if(NOT ELIGO_SANITIZE STREQUAL "thread")
  add_subdirectory(fuzz)
  add_subdirectory(support)
  add_subdirectory(server/simulation)
endif()

# The other tests spend longer in the compiler than on the CPU.
add_compile_options(-O0)
eligo_precompile(eligo_test_headers <gmock/gmock.h> <gtest/gtest.h>)
target_link_libraries(eligo_test_headers PRIVATE GTest::gmock)

# eligo_test(NAME SOURCES ... LIBRARIES ... [THREADS] [GPU]): a GoogleTest program. THREADS marks one that
# ThreadSanitizer runs, which must link neither gRPC nor LibTorch. With GPU, the tests with "cuda" in
# their names run apart, so that CTest can report them as skipped.
function(eligo_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "GPU;THREADS" "" "SOURCES;LIBRARIES")
  if(ELIGO_SANITIZE STREQUAL "thread" AND NOT arg_THREADS)
    return()
  endif()
  add_executable(${name} ${arg_SOURCES})
  target_precompile_headers(${name} REUSE_FROM eligo_test_headers)
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} protobuf::libprotobuf GTest::gmock_main
                                        ${RAPIDCHECK_LIBRARY})
  set(filter)
  if(arg_GPU)
    set(filter --gtest_filter=-*cuda*)
    add_test(NAME gpu_${name} COMMAND ${name} --gtest_filter=*cuda* WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
    set_tests_properties(gpu_${name} PROPERTIES LABELS gpu SKIP_REGULAR_EXPRESSION "PASSED  . 0 tests.*SKIPPED")
  endif()
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1 ${filter} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
  if(arg_THREADS)
    set_tests_properties(${name} PROPERTIES LABELS threads)
  endif()
endfunction()

eligo_test(fuzz_targets_test SOURCES fuzz/targets_test.cc LIBRARIES eligo_fuzz_targets)
eligo_test(threads_test SOURCES threads_test.cc LIBRARIES eligo_coordinator eligo_local_machine THREADS)

add_subdirectory(core)
add_subdirectory(server)
add_subdirectory(worker)
add_subdirectory(system)
add_subdirectory(libraries)
