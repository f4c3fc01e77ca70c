eligo_program(job_calls job_calls.cc)
target_link_libraries(job_calls PRIVATE eligo_client absl::flags_parse)
