env:
  plugin: catch
  options: {columns: 7}
actor_critic: {}
stop: {steps: 500_000, mean_return: 0.95}
