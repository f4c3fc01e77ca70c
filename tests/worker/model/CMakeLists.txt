# eligo_test_library(TARGET SOURCE...): what several test programs share.
function(eligo_test_library target)
  add_library(${target} STATIC ${ARGN})
  target_precompile_headers(${target} REUSE_FROM eligo_test_headers)
  target_link_libraries(${target} PUBLIC eligo_job eligo_model GTest::gmock)
endfunction()

eligo_test_library(eligo_random_graph random_graph.cc)

eligo_test(model_test
  SOURCES build_test.cc observation_uses_test.cc operations_test.cc
  LIBRARIES eligo_random_graph eligo_network)
