add_subdirectory(simd)

eligo_library(eligo_backends choice.cc torch_loader.cc)
target_link_libraries(eligo_backends PUBLIC eligo_network eligo_proto PRIVATE eligo_simd ${CMAKE_DL_LIBS})

if(ELIGO_TORCH)
  add_subdirectory(torch)
  # Nothing links the module, so this is what has it built with every program that may load it.
  add_dependencies(eligo_backends eligo_torch)
endif()
