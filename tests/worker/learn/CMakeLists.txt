eligo_test_library(eligo_scripted scripted_environment.cc)
target_link_libraries(eligo_scripted PUBLIC eligo_learn)

# This one loads LibTorch as the product does.
eligo_test(shard_test
  SOURCES allocation_test.cc backend_test.cc device_shard_test.cc evaluate_test.cc kernels_test.cc
          shard_test.cc
  LIBRARIES eligo_scripted GPU)

eligo_test(rule_test
  SOURCES literal_model.cc literal_rule.cc rule_check.cc rule_test.cc
  LIBRARIES eligo_scripted eligo_random_graph torch GPU)
