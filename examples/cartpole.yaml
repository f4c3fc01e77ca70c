name: cartpole
env: {builtin: CartPole-v1}
model: {input_variance: 0.25}
stop: {steps: 500_000, mean_return: 475}
