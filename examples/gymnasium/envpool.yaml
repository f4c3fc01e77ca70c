# Hopper in EnvPool's C++, which needs `pip install envpool`.
env: {envpool: Hopper-v5}
stop: {steps: 1_000_000}
