eligo_library(eligo_metrics listener.cc page.cc)
target_link_libraries(eligo_metrics PUBLIC eligo_channel prometheus-cpp::core PRIVATE prometheus-cpp::pull)
