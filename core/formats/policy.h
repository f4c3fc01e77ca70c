// A trained policy and its file, which any safetensors reader opens (docs/runs.md).
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/tensor/normalizer.h"
#include "core/tensor/tensor_list.h"
#include "eligo/v1/job.pb.h"
#include "eligo/v1/round.pb.h"
#include "eligo/v1/task.pb.h"

namespace eligo {

// A model of the most parameters in float64, and room for the rest.
inline constexpr size_t kMaxPolicyBytes = kMaxParameters * sizeof(double) + (size_t{64} << 20);

// The normaliser's tensors in the file are these, each with "count", "mean" and "variance".
inline constexpr std::string_view kObservationMoments = "normalizer.observations.";
inline constexpr std::string_view kReturnMoments = "normalizer.returns.";

struct Weights {
  TensorList parameters;
  Normalizer normalizer;
};

struct Policy {
  v1::JobSpec spec;  // Resolved.
  v1::Task task;
  Weights weights;
  int64_t steps = 0;  // How long it had trained, and how well it did then.
  std::optional<double> mean_return;
  std::string code_sha256;      // Of its environment, as the trial has it.
  int64_t longest_episode = 0;  // In training.
  bool rivals = false;          // As its blueprint has it.
  // The rest is only written, for other languages to read.
  bool observations_look_batched = false;  // As the trial has it.
  std::optional<double> evaluation_return;
  std::string onnx_outline;  // As its blueprint has it, and the next too.
  std::string onnx_sampling_outline;
  google::protobuf::RepeatedPtrField<v1::Role> roles;
};

// Replaces the file atomically.
absl::Status WritePolicy(const std::filesystem::path& path, const Policy& policy);

// The tensors come in name order. Fails on a file that eligo did not write, or that a newer one
// did.
absl::StatusOr<Policy> ParsePolicy(std::string_view bytes);

// The same without the weights, or nothing for a safetensors file that eligo did not write.
absl::StatusOr<std::optional<Policy>> ParsePolicyMetadata(std::string_view bytes);

// The weights as they are in any safetensors file that has the manifest's names and shapes, in any
// floating-point type. `blank` is the job's normaliser before training: the file must normalise
// observations if and only if the job does.
absl::StatusOr<Weights> ParseInitialWeights(std::string_view bytes, const Manifest& manifest,
                                            const Normalizer& blank);

}  // namespace eligo
