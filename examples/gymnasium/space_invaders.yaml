# Needs `pip install ale-py opencv-python-headless`.
name: space_invaders
env:
  factory: wrapped:atari
  options: {game: SpaceInvaders}
  history: 4
  seed_once: true  # A seeded reset loads the game anew.
model:
  layers:
    shared:
      - conv2d: {channels: 16, kernel: 8, stride: 4}
      - relu
      - conv2d: {channels: 32, kernel: 4, stride: 2}
      - relu
      - flatten
      - linear: {size: 256}
      - relu
ppo: {epochs: 4, minibatches: 4, clip: 0.1, entropy_weight: 0.01}
optimizer:
  learning_rate: {start: 2.5e-4, end: 0}
rollout: {shards: 4, envs_per_shard: 2, steps: 128}
stop: {steps: 10_000_000}
