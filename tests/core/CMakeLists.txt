eligo_test(core_test SOURCES bytes_test.cc numbers_test.cc LIBRARIES eligo_core)
eligo_test(optimizer_test SOURCES optimizer_test.cc LIBRARIES eligo_core torch)

add_subdirectory(job)
