eligo_test(job_test SOURCES earlier_defaults_test.cc inherit_test.cc job_file_test.cc metrics_test.cc ppo_defaults_test.cc resolve_test.cc schedule_test.cc
                            secrets_test.cc upgrades_test.cc yaml_test.cc
           LIBRARIES eligo_core eligo_later_proto)
