eligo_test(envs_test SOURCES conformance_test.cc gymnasium_test.cc replay_test.cc tasks_test.cc
           LIBRARIES eligo_envs)
