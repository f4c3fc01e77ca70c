eligo_test(server_test SOURCES coordinator_test.cc job_log_test.cc metrics_test.cc placement_test.cc sharing_test.cc shortage_test.cc
                   store_test.cc upgrade_test.cc
           LIBRARIES eligo_simulation eligo_server SQLiteCpp)
