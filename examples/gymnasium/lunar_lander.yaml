# Needs `pip install "gymnasium[box2d]"`.
name: lunar_lander
env: {gymnasium: LunarLander-v3}
actor_critic: {gamma: 0.995, lambda_actor: 0.95, lambda_critic: 0.95, entropy_weight: 0}
optimizer:
  learning_rate: {start: 1e-3, end: 0}
stop: {steps: 3_000_000, mean_return: 200}
