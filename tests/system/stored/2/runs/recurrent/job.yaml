name: recall
seed: 0
env: {builtin: Recall-v0, timeout_seconds: 600}
model: {layers: {shared: [{min_gru: {size: 8, horizon: 256}}]}, input_variance: 2, log_std: 0}
actor_critic:
  gamma: 0.99
  lambda_actor: 0.5
  lambda_critic: 0.5
  entropy_weight: 0.01
  temperature: 1
  critic_weight: 1
  discount_actor: false
  traces: carried
optimizer:
  kind: adam
  learning_rate: 0.01
  epsilon: 1.0e-05
  beta1: 0.9
  beta2: 0.999
  alpha: 0.99
  max_gradient_norm: 1
rollout: {shards: 1, envs_per_shard: 4, steps: 4}
normalize: {observations: false, rewards: false, actions: false}
stop: {steps: 100000}
execution:
  backend: auto
  device: any
  precision: float32
  max_staleness: 0
  aggregation: auto
  reproducible: false
checkpoint: {every_seconds: 10, keep: 1}
