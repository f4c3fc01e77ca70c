eligo_proto_library(eligo_onnx_proto schema FILES onnx_file)
target_link_libraries(eligo_onnx_proto PUBLIC protobuf::libprotobuf)

eligo_library(eligo_export onnx_actor.cc onnx_critics.cc onnx_curves.cc onnx_graph.cc onnx_policy.cc space_arrays.cc)
target_link_libraries(eligo_export PUBLIC eligo_core eligo_model PRIVATE eligo_onnx_proto nlohmann_json::nlohmann_json)
