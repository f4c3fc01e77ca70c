add_subdirectory(job)
