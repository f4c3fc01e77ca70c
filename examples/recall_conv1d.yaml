# Name a cue that was shown up to 12 steps ago. The best return is 1; without memory it is 0.25.
# The model sees the last 13 observations, and slides a kernel over them in time.
name: recall-conv1d
env: {builtin: Recall-v0, history: 13}
model:
  layers:
    shared:
      - conv1d: {channels: 16, kernel: 3}
      - relu
actor_critic: {}
optimizer:
  learning_rate: {start: 0.02, end: 0}
normalize: {observations: false}  # They are 0 or 1 already.
stop: {steps: 500_000, mean_return: 0.99}
