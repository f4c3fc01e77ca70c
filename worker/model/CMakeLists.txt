eligo_library(eligo_model build.cc describe.cc elements.cc forms.cc initial_weights.cc model_inputs.cc
              observation_parts.cc observation_uses.cc operations.cc order.cc soft_model.cc)
target_link_libraries(eligo_model PUBLIC eligo_proto eligo_tensor PRIVATE eligo_job)
