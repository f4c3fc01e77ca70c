# The task of recall_conv1d.yaml, with a kernel in time for each feature. Only the output layers mix
# the features.
name: recall-row-conv
env: {builtin: Recall-v0, history: 13}
model:
  layers:
    shared:
      - row_conv: {kernel: 7}
      - tanh
actor_critic: {}
optimizer:
  learning_rate: {start: 0.02, end: 0}
normalize: {observations: false}  # They are 0 or 1 already.
stop: {steps: 500_000, mean_return: 0.99}
