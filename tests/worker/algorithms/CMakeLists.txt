eligo_test_library(eligo_scripted scripted_environment.cc)
target_link_libraries(eligo_scripted PUBLIC eligo_algorithms eligo_export)

# This one loads LibTorch as the product does.
eligo_test(shard_test
  SOURCES allocation_test.cc prepare_test.cc sac/replay_buffer_test.cc shard_test.cc
          ../device/learner_test.cc ../device/shard_test.cc
          ../device/stage_test.cc ../rollout/evaluate_test.cc ../rollout/kernels_test.cc
  LIBRARIES eligo_fake_gpu eligo_learning eligo_scripted GPU)

eligo_test(rule_test
  SOURCES literal_model.cc literal_parts.cc ppo/literal_ppo.cc ppo/rule_test.cc
          sac/literal_sac.cc sac/rule_test.cc
          traces/literal_rule.cc traces/rule_check.cc traces/rule_test.cc
  LIBRARIES eligo_scripted eligo_random_graph torch GPU)
