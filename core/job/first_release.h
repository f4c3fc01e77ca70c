#pragma once

#include <string_view>

namespace eligo {

// The fields and enum values of the job's schema that every worker knows, by type. This never
// changes.
inline constexpr struct {
  std::string_view type;
  std::string_view members;
} kFirstReleaseSchema[] = {
    {"JobSpec",
     "name seed env model actor_critic optimizer rollout normalize stop execution "
     "checkpoint"},
    {"EnvSpec",
     "builtin gymnasium factory plugin options max_episode_steps timeout_seconds "
     "history"},
    {"Value.List", "items"},
    {"Value.Map", "entries"},
    {"Value", "flag integer real text list map"},
    {"Schedule", "start end shape steps"},
    {"ScheduleShape",
     "SCHEDULE_SHAPE_UNSPECIFIED SCHEDULE_SHAPE_LINEAR SCHEDULE_SHAPE_COSINE "
     "SCHEDULE_SHAPE_EXPONENTIAL"},
    {"ActorCriticSpec",
     "gamma lambda_actor lambda_critic entropy_weight temperature critic_weight "
     "discount_actor traces"},
    {"Traces", "TRACES_UNSPECIFIED TRACES_CARRIED TRACES_TRUNCATED"},
    {"OptimizerSpec",
     "kind learning_rate critic_learning_rate epsilon beta1 beta2 alpha "
     "max_gradient_norm"},
    {"OptimizerKind",
     "OPTIMIZER_KIND_UNSPECIFIED OPTIMIZER_KIND_ADAM OPTIMIZER_KIND_SGD "
     "OPTIMIZER_KIND_RMSPROP"},
    {"RolloutSpec", "shards envs_per_shard steps"},
    {"NormalizeSpec", "observations rewards"},
    {"StopSpec", "steps mean_return seconds"},
    {"ExecutionSpec", "backend device precision max_staleness aggregation reproducible"},
    {"Backend", "BACKEND_UNSPECIFIED BACKEND_AUTO BACKEND_SIMD BACKEND_TORCH"},
    {"Device", "DEVICE_UNSPECIFIED DEVICE_ANY DEVICE_CPU DEVICE_CUDA"},
    {"Precision", "PRECISION_UNSPECIFIED PRECISION_FLOAT32 PRECISION_FLOAT64"},
    {"Aggregation", "AGGREGATION_UNSPECIFIED AGGREGATION_AUTO AGGREGATION_GRPC AGGREGATION_NCCL"},
    {"CheckpointSpec", "every_seconds every_updates keep"},
    {"ModelSpec", "mlp layers graph input_variance init_from"},
    {"MlpSpec.Widths", "values"},
    {"MlpSpec", "hidden activation"},
    {"Activation",
     "ACTIVATION_UNSPECIFIED ACTIVATION_TANH ACTIVATION_RELU ACTIVATION_LEAKY_RELU"
     " ACTIVATION_GELU ACTIVATION_SIGMOID"},
    {"LayersSpec", "shared actor critic"},
    {"GraphSpec", "nodes actor critic output_layers"},
    {"Node",
     "name inputs parameters frozen linear conv1d row_conv conv2d layer_norm "
     "parameter tanh relu leaky_relu gelu sigmoid add multiply weighted_sum concat"
     " split permute reshape flatten sum mean"},
    {"Linear", "size bias"},
    {"Conv1d", "channels kernel stride bias"},
    {"RowConv", "kernel stride padding bias"},
    {"Conv2d", "channels kernel stride padding bias"},
    {"Padding.Sizes", "values"},
    {"Padding", "all each mode"},
    {"PaddingMode", "PADDING_MODE_UNSPECIFIED PADDING_MODE_SAME PADDING_MODE_VALID"},
    {"LayerNorm", "axes affine epsilon"},
    {"Parameter", "shape mean deviation"},
    {"WeightedSum", "weights"},
    {"Concat", "axis"},
    {"Split", "axis count sizes"},
    {"Permute", "axes"},
    {"Reshape", "shape"},
    {"Reduction", "axes keep_axes"},
};

}  // namespace eligo
