# Balance a pole on a cart. Whatever is left out has its default: `eligo check` shows it all.
name: cartpole
env: {builtin: CartPole-v1}
model:
  mlp: {hidden: [16]}
  input_variance: 0.5
actor_critic: {gamma: 0.995, lambda_actor: 0.95, lambda_critic: 0.95, entropy_weight: 0.001}
optimizer:
  learning_rate: {start: 8e-3, end: 0}
rollout: {envs_per_shard: 8, steps: 16}
stop: {steps: 500_000, mean_return: 475}
