env: {factory: "coin:Coin"}
model: {mlp: {hidden: [8]}}
ppo: {epochs: 1}
rollout: {shards: 1, steps: 32}
stop: {steps: 256}
checkpoint: {keep: 1}
