name: coin
seed: 0
env: {factory: "coin:Coin", timeout_seconds: 600, action_mask: auto}
model: {mlp: {hidden: [8], activation: tanh}, input_variance: 2, log_std: -0.5}
ppo:
  gamma: 0.9
  gae_lambda: 0.92
  clip: 0.2
  epochs: 1
  minibatches: 16
  entropy_weight: 0
  critic_weight: 0.5
  normalize_advantages: true
  recompute_advantages: true
  bound_weight: 0.1
  held_noise: {start: 1, end: 0, steps: 30000}
optimizer:
  kind: adam
  learning_rate: {start: 0.0007, end: 0}
  epsilon: 1.0e-05
  beta1: 0.9
  beta2: 0.999
  alpha: 0.99
  max_gradient_norm: 0.5
rollout: {shards: 1, envs_per_shard: 4, steps: 32}
normalize: {observations: true, rewards: true, actions: true}
stop: {steps: 256}
execution:
  backend: auto
  device: any
  precision: float32
  max_staleness: 0
  aggregation: auto
  reproducible: false
checkpoint: {every_seconds: 10, keep: 1}
