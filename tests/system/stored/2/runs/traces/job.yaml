name: cartpole
seed: 0
env: {builtin: CartPole-v1, timeout_seconds: 600}
model: {mlp: {hidden: [8], activation: tanh}, input_variance: 2, log_std: 0}
actor_critic:
  gamma: 0.99
  lambda_actor: 0.9
  lambda_critic: 0.9
  entropy_weight: 0.01
  temperature: 1
  critic_weight: 1
  discount_actor: false
  traces: carried
optimizer:
  kind: adam
  learning_rate: {start: 0.002, end: 0}
  epsilon: 1.0e-05
  beta1: 0.9
  beta2: 0.999
  alpha: 0.99
  max_gradient_norm: 1
rollout: {shards: 1, envs_per_shard: 16, steps: 8}
normalize: {observations: true, rewards: true, actions: false}
stop: {steps: 400000}
execution:
  backend: auto
  device: any
  precision: float32
  max_staleness: 0
  aggregation: auto
  reproducible: false
checkpoint: {every_seconds: 10, keep: 1}
