eligo_test(job_test SOURCES job_file_test.cc resolve_test.cc yaml_test.cc LIBRARIES eligo_job)
