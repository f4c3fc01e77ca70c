// The names in a run folder (docs/runs.md).
#pragma once

#include <cstdint>
#include <format>
#include <string>

namespace eligo::run_files {

inline constexpr char kJob[] = "job.yaml";
inline constexpr char kInit[] = "init.safetensors";
inline constexpr char kPolicy[] = "policy.safetensors";
inline constexpr char kBest[] = "best.safetensors";
inline constexpr char kProgress[] = "progress.csv";
inline constexpr char kReport[] = "report.html";
inline constexpr char kCheckpoints[] = "checkpoints";
inline constexpr char kCheckpointExtension[] = ".ckpt";

// Within kCheckpoints.
inline std::string CheckpointName(int64_t update) {
  return std::format("{:012}{}", update, kCheckpointExtension);
}

}  // namespace eligo::run_files
