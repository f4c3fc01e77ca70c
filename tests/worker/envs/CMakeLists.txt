eligo_test(envs_test SOURCES conformance_test.cc gymnasium_test.cc replay_test.cc tasks_test.cc
           LIBRARIES eligo_envs)

# For the linter's compile commands. tests/system builds it as a project of its own.
add_subdirectory(${PROJECT_SOURCE_DIR}/examples/plugin example_plugin EXCLUDE_FROM_ALL)
