target_sources(eligo_algorithms PRIVATE algorithm.cc device_shard.cc saved_traces.cc shard.cc)

if(ELIGO_TORCH)
  target_sources(eligo_torch PRIVATE device_rollout.cc)
  eligo_add_kernels(device_kernels.cc)
endif()
