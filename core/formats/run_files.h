// The names in a run folder (docs/runs.md).
#pragma once

#include <cstdint>
#include <format>
#include <string>

namespace eligo::run_files {

inline constexpr char kJob[] = "job.yaml";
inline constexpr char kInit[] = "init.safetensors";
inline constexpr char kWeights[] = "weights.safetensors";
inline constexpr char kDemonstrations[] = "demonstrations.zip";
inline constexpr char kCode[] = "code.zip";
inline constexpr char kPolicy[] = "policy.safetensors";
inline constexpr char kBest[] = "best.safetensors";
inline constexpr char kProgress[] = "progress.csv";
inline constexpr char kEvaluation[] = "evaluation.csv";
inline constexpr char kTensorBoard[] = "tensorboard";
inline constexpr char kReport[] = "report.html";
inline constexpr char kCheckpoints[] = "checkpoints";
inline constexpr char kCheckpointExtension[] = ".ckpt";
inline constexpr char kReplayExtension[] = ".replay";

// Of a sweep's folder, and of each run in it that is over.
inline constexpr char kSweep[] = ".eligo.sweep";
inline constexpr char kBestJob[] = "best.yaml";
inline constexpr char kStatus[] = "status.json";

// Within kCheckpoints.
inline std::string CheckpointName(int64_t update) {
  return std::format("{:012}{}", update, kCheckpointExtension);
}

inline std::string ReplayPieceName(int64_t update) {
  return std::format("{:012}{}", update, kReplayExtension);
}

// Within kTensorBoard, which reads them in the order of their names.
inline std::string EventFileName(int64_t unix_micros) {
  return std::format("events.out.tfevents.{:010}.eligo.{:06}", unix_micros / 1'000'000,
                     unix_micros % 1'000'000);
}

}  // namespace eligo::run_files
