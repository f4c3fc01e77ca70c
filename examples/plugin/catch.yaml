env:
  plugin: catch
  options: {columns: 7}
stop: {steps: 500_000, mean_return: 0.95}
