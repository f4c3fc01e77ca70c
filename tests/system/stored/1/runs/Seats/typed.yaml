env: {factory: "habits:Seats"}
model: {mlp: {hidden: [8]}}
rollout: {shards: 1, envs_per_shard: 2, steps: 10}
checkpoint: {keep: 1}
stop: {steps: 200}
