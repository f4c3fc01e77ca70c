target_sources(eligo_algorithms PRIVATE algorithm.cc frames.cc judgements.cc replay_buffer.cc soft_actions.cc
                                        update.cc update_pool.cc)
