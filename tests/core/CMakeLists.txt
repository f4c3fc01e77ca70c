eligo_test(core_test
  SOURCES base/files_test.cc base/machine_test.cc base/portable_math_test.cc base/random_test.cc
          base/spool_test.cc
          formats/policy_test.cc formats/progress_csv_test.cc formats/safetensors_test.cc
          formats/shard_state_test.cc
          learning/evaluation_plan_test.cc learning/learner_test.cc learning/replay_index_test.cc
          learning/tally_test.cc learning/upkeep_test.cc
          protocol/chunks_test.cc protocol/figures_test.cc protocol/update_cursor_test.cc
          report/ranking_test.cc
          tensor/hash_test.cc tensor/manifest_test.cc tensor/moments_test.cc tensor/normalizer_test.cc
          tensor/shard_sum_test.cc tensor/tensor_list_test.cc
  LIBRARIES eligo_learning eligo_report)
if(TARGET core_test)
  set_target_properties(core_test PROPERTIES UNITY_BUILD ${ELIGO_UNITY})
endif()
eligo_test(optimizer_test SOURCES tensor/optimizer_test.cc LIBRARIES eligo_core torch)

add_subdirectory(job)
