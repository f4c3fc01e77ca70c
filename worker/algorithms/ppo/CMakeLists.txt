target_sources(eligo_algorithms PRIVATE algorithm.cc surrogate.cc)
