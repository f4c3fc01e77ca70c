env: {builtin: Pendulum-v1}
model: {mlp: {hidden: [8]}}
ppo: {epochs: 2}
rollout: {shards: 2, steps: 64}
evaluation: {episodes: 2}
stop: {steps: 150_000}
checkpoint: {keep: 1}
