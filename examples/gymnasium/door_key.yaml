# Needs `pip install minigrid`.
name: door_key
env:
  factory: wrapped:minigrid
  options: {id: MiniGrid-DoorKey-5x5-v0}
ppo: {entropy_weight: 0.01}
normalize: {observations: false}
evaluation: {every_steps: 10_000}
stop: {steps: 300_000, evaluation_return: 0.95}
