env: {factory: "coin:Coin", code: [coin.py]}
model: {mlp: {hidden: [8]}}
ppo: {epochs: 1}
rollout: {shards: 1, steps: 32}
stop: {steps: 16_000}
checkpoint: {keep: 1}
