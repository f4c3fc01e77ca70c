if(ELIGO_SANITIZE STREQUAL "thread")
  return()
endif()

# For tests/system/test_export.py, since ONNX Runtime comes as a Python package.
add_executable(record_policies record_policies.cc)
target_precompile_headers(record_policies REUSE_FROM eligo_test_headers)
target_link_libraries(record_policies PRIVATE eligo_scripted eligo_random_graph)
