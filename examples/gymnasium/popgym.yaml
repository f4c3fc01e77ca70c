# Name the suit of the first card, after 51 others. It needs `pip install popgym`.
# A min_gru's gates see only its input, so the lower one tells the upper one that the episode is young.
name: popgym
env: {gymnasium: "popgym:popgym-RepeatFirstEasy-v0"}
model:
  layers:
    shared: [{min_gru: {size: 32, horizon: 16}}, {min_gru: {size: 32}}]
    actor: [{linear: {size: 64}}, tanh]
    critic: [{linear: {size: 64}}, tanh]
ppo: {gamma: 0.9, gae_lambda: 0.5}
optimizer:
  learning_rate: {start: 5e-3, end: 0}
rollout: {shards: 1, envs_per_shard: 16, steps: 128}
stop: {steps: 200_000}
