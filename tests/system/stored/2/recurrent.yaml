env: {builtin: Recall-v0}
model: {layers: {shared: [{min_gru: {size: 8}}]}}
actor_critic: {lambda_actor: 0.5, lambda_critic: 0.5}
optimizer: {learning_rate: 0.01}
rollout: {envs_per_shard: 4, steps: 4}
normalize: {observations: false, rewards: false}
stop: {steps: 100_000}
checkpoint: {keep: 1}
