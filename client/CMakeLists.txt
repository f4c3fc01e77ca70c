eligo_library(eligo_client client.cc run_writer.cc)
target_link_libraries(eligo_client PUBLIC eligo_channel)
