eligo_library(eligo_channel channel.cc endpoint.cc)
target_link_libraries(eligo_channel PUBLIC eligo_core eligo_grpc)
