# Needs `pip install highway-env`. Its `is_success` is followed unasked.
name: parking
env:
  gymnasium: highway_env:parking-v0
  metrics: {crashed: max}
stop: {steps: 500_000}
