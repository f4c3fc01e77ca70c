# Swing a pendulum up and hold it there. The action is a torque, so the policy is a Gaussian.
name: pendulum
env: {builtin: Pendulum-v1}
model:
  mlp: {hidden: [16, 16]}
actor_critic: {gamma: 0.95, lambda_actor: 0.7, lambda_critic: 0.7, entropy_weight: 0.1}
optimizer:
  learning_rate: {start: 6e-3, end: 0}
stop: {steps: 600_000, mean_return: -200}
