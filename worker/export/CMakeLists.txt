eligo_library(eligo_export onnx_actor.cc onnx_graph.cc onnx_policy.cc)
target_link_libraries(eligo_export PUBLIC eligo_core eligo_model)
