env: {builtin: CartPole-v1}
model: {mlp: {hidden: [8]}}
stop: {steps: 400_000}
checkpoint: {keep: 1}
