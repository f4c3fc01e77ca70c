# Rock a weak car out of a valley. Nothing pays until it first gets out, so the traces are long: they
# carry credit back through many rollouts of 4 steps.
name: mountain-car
env: {builtin: MountainCar-v0}
model:
  mlp: {hidden: [32, 32]}
actor_critic: {gamma: 0.995, lambda_actor: 0.98, lambda_critic: 0.98, entropy_weight: 0.001}
optimizer:
  learning_rate: {start: 3e-3, end: 0}
rollout: {steps: 4}
stop: {steps: 1_000_000, mean_return: -110}
