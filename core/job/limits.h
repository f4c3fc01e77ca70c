#pragma once

#include <cstddef>

namespace eligo {

// These hold for a job file, also with its aliases expanded, and for a JobSpec from anywhere.
inline constexpr size_t kMaxJobBytes = size_t{1} << 20;
inline constexpr int kMaxJobDepth = 64;

// For a job's name, and for the keys in `env.options`.
inline constexpr size_t kMaxNameBytes = 128;

inline constexpr int kMaxMetrics = 64;
inline constexpr size_t kMaxMetricKeyBytes = 120;

// Of a game.
inline constexpr int kMaxPolicies = 64;
inline constexpr size_t kMaxPolicyNameBytes = 64;

}  // namespace eligo
