target_sources(eligo_algorithms PRIVATE algorithm.cc saved_traces.cc shard.cc)

if(ELIGO_TORCH)
  eligo_add_kernels(kernels.cc)
endif()
