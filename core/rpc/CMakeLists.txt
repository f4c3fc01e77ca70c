eligo_library(eligo_channel channel.cc endpoint.cc)
target_link_libraries(eligo_channel PUBLIC eligo_core eligo_grpc)
target_include_directories(eligo_channel PUBLIC ${PROJECT_SOURCE_DIR}/include)
