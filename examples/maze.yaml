# Find the goal in a maze that is seen as an image, with the moves into walls masked. The best return
# is 1. Actor and critic share the trunk.
name: maze
env: {builtin: Maze-v0}
model:
  layers:
    shared:
      - permute: {axes: [2, 0, 1]}
      - conv2d: {channels: 16, kernel: 3}
      - relu
      - conv2d: {channels: 16, kernel: 3, stride: 2}
      - relu
      - flatten
      - linear: {size: 64}
      - relu
actor_critic: {gamma: 0.8, lambda_actor: 0.5, lambda_critic: 0.5}
stop: {steps: 500_000, mean_return: 0.99}
