# Name a cue that was shown 32 to 64 noisy steps ago, learning from rollouts of only 8.
# With `--set actor_critic.traces=truncated` the gradient is cut at each rollout, as in other trainers.
name: recall-min-gru
env:
  builtin: Recall-v0
  options: {delay: [32, 64], noise: 0.5}
model:
  layers:
    shared: [{min_gru: {size: 32}}]
    actor: [{linear: {size: 32}}, tanh]
    critic: [{linear: {size: 32}}, tanh]
actor_critic: {lambda_actor: 0.5, lambda_critic: 0.5}
optimizer:
  learning_rate: {start: 5e-3, end: 0}
normalize: {observations: false, rewards: false}
rollout: {envs_per_shard: 16, steps: 8}
stop: {steps: 1_000_000, mean_return: 0.95}
