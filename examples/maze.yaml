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
stop: {steps: 500_000, mean_return: 0.9}
