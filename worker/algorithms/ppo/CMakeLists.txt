target_sources(eligo_algorithms PRIVATE algorithm.cc game_shard.cc surrogate.cc)

if(ELIGO_TORCH)
  eligo_add_kernels(kernels.cc)
endif()
