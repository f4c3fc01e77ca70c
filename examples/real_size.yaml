# A network of 58 tensors and 70,017 parameters, trained by the textbook's online rule: one environment,
# one step an update, plain SGD, in float64. Its convolutions span the whole 13x5 grid of the last 13
# observations, and one small head scores each of the four answers.
name: real-size
env: {builtin: Recall-v0, history: 13}
model:
  graph:
    nodes:
      # Four views of the grid, three of them through a learned constant for each column.
      - {name: grid, inputs: [observation], reshape: {shape: [1, 13, 5]}}
      - {name: shift, parameter: {shape: [5], deviation: 0.1}}
      - {name: gain, parameter: {shape: [5], mean: 1, deviation: 0.1}}
      - {name: mark, parameter: {shape: [5], deviation: 0.1}}
      - {name: shifted, inputs: [grid, shift], add: {}}
      - {name: scaled, inputs: [grid, gain], multiply: {}}
      - {name: marked, inputs: [scaled, mark], add: {}}

      # Two streams of 8 channels, each with its own code for positions.
      - {name: left.pair, inputs: [grid, shifted], concat: {axis: 0}}
      - {name: left.wide, inputs: [left.pair], conv2d: &wide {channels: 8, kernel: [13, 5], padding: same}}
      - {name: left.point, inputs: [shifted], conv2d: &point {channels: 8, kernel: 1}}
      - {name: left.position, parameter: &position {shape: [8, 13, 5], deviation: 0.1}}
      - {name: left.0, inputs: [left.wide, left.point, left.position], add: {}}
      - {name: left.1.a, inputs: [left.0], conv2d: *wide}
      - {name: left.1.gelu, inputs: [left.1.a], gelu: {}}
      - {name: left.1.b, inputs: [left.1.gelu], conv2d: *wide}
      - {name: left.1, inputs: [left.0, left.1.b], add: {}}
      - {name: left.2.a, inputs: [left.1], conv2d: *wide}
      - {name: left.2.gelu, inputs: [left.2.a], gelu: {}}
      - {name: left.2.b, inputs: [left.2.gelu], conv2d: *wide}
      - {name: left.2, inputs: [left.1, left.2.b], add: {}}

      - {name: right.pair, inputs: [scaled, marked], concat: {axis: 0}}
      - {name: right.wide, inputs: [right.pair], conv2d: *wide}
      - {name: right.point, inputs: [marked], conv2d: *point}
      - {name: right.position, parameter: *position}
      - {name: right.0, inputs: [right.wide, right.point, right.position], add: {}}
      - {name: right.1.a, inputs: [right.0], conv2d: *wide}
      - {name: right.1.gelu, inputs: [right.1.a], gelu: {}}
      - {name: right.1.b, inputs: [right.1.gelu], conv2d: *wide}
      - {name: right.1, inputs: [right.0, right.1.b], add: {}}
      - {name: right.2.a, inputs: [right.1], conv2d: *wide}
      - {name: right.2.gelu, inputs: [right.2.a], gelu: {}}
      - {name: right.2.b, inputs: [right.2.gelu], conv2d: *wide}
      - {name: right.2, inputs: [right.1, right.2.b], add: {}}

      - {name: skip, inputs: [grid], conv2d: *point}
      - {name: trunk, inputs: [left.2, right.2, skip], weighted_sum: {weights: [0.5, 0.5, 1]}}

      # Column i of the grid holds cue i, so its sum over time describes answer i.
      - {name: actor.1.a, inputs: [trunk], conv2d: *wide}
      - {name: actor.1.gelu, inputs: [actor.1.a], gelu: {}}
      - {name: actor.1.b, inputs: [actor.1.gelu], conv2d: *wide}
      - {name: actor.1, inputs: [trunk, actor.1.b], add: {}}
      - {name: actor.2.a, inputs: [actor.1], conv2d: *wide}
      - {name: actor.2.gelu, inputs: [actor.2.a], gelu: {}}
      - {name: actor.2.b, inputs: [actor.2.gelu], conv2d: *wide}
      - {name: actor.2, inputs: [actor.1, actor.2.b], add: {}}
      - {name: columns, inputs: [actor.2], sum: {axes: [1]}}
      - {name: answers, inputs: [columns], split: {axis: 1, sizes: [4, 1]}}
      - {name: rows, inputs: ["answers:0"], permute: {axes: [1, 0]}}
      - {name: actor.norm, inputs: [rows], layer_norm: {}}
      - {name: actor.features, inputs: [actor.norm], gelu: {}}
      - {name: scores, inputs: [actor.features], linear: {size: 1}}
      # Without a bend after it, the bias that all scores share would cancel in the softmax.
      - {name: logits, inputs: [scores], gelu: {}}

      - {name: critic.1.a, inputs: [trunk], conv2d: *wide}
      - {name: critic.1.gelu, inputs: [critic.1.a], gelu: {}}
      - {name: critic.1.b, inputs: [critic.1.gelu], conv2d: *wide}
      - {name: critic.1, inputs: [trunk, critic.1.b], add: {}}
      - {name: critic.2.a, inputs: [critic.1], conv2d: *wide}
      - {name: critic.2.gelu, inputs: [critic.2.a], gelu: {}}
      - {name: critic.2.b, inputs: [critic.2.gelu], conv2d: *wide}
      - {name: critic.2, inputs: [critic.1, critic.2.b], add: {}}
      - {name: total, inputs: [critic.2], sum: {axes: [1, 2]}}
      - {name: offset, parameter: {shape: [8], deviation: 0.1}}
      - {name: summary, inputs: [total, offset], add: {}}
      - {name: critic.norm, inputs: [summary], layer_norm: {}}
      - {name: critic.hidden, inputs: [critic.norm], linear: {size: 8}}
      - {name: critic.features, inputs: [critic.hidden], gelu: {}}
      - {name: value, inputs: [critic.features], linear: {size: 1}}
    actor: logits
    critic: value
    output_layers: false
actor_critic:
  gamma: 0.99
  lambda_actor: 0.3
  lambda_critic: 0.3
  discount_actor: true
  temperature: {start: 1, end: 0.5, shape: exponential}
optimizer:
  kind: sgd
  learning_rate: {start: 0.02, end: 0.005, shape: cosine}
rollout: {envs_per_shard: 1, steps: 1}
normalize: {observations: false, rewards: false}
stop: {steps: 5000, mean_return: 0.9}
execution: {precision: float64}
