# Needs `pip install "gymnasium[mujoco]"`.
name: hopper
env: {gymnasium: Hopper-v5}
actor_critic: {lambda_actor: 0.95, lambda_critic: 0.95, entropy_weight: 0}
optimizer:
  learning_rate: {start: 1e-3, end: 0}
stop: {steps: 2_000_000, mean_return: 1000}
