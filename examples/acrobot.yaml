# Swing a chain of two links above a line, in 100 steps or fewer.
name: acrobot
env: {builtin: Acrobot-v1}
model:
  mlp: {hidden: [32]}
actor_critic: {}
optimizer:
  learning_rate: {start: 0.015, end: 0}
stop: {steps: 300_000, mean_return: -100}
