// The environment's own figures: keys of its `info`, followed over episodes (docs/evaluation.md).
#pragma once

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "eligo/v1/job.pb.h"
#include "eligo/v1/round.pb.h"

namespace eligo {

using Episodes = google::protobuf::RepeatedPtrField<v1::Episode>;
using Metrics = std::map<std::string, double>;

// Before a key, in the name of its column.
inline constexpr std::string_view kMetricPrefix = "env/";

// How many are taken unasked: "is_success", and "episode_return" for info["episode"]["r"].
inline constexpr int kUnaskedMetrics = 2;

// Whether it can be the name of a column as it is.
bool IsMetricKey(std::string_view key);

// What the places in an episode's `metrics` hold: those taken unasked, and then the job's, sorted.
std::vector<std::string> MetricKeys(const v1::EnvSpec& env);

// Over the episodes that had the key. A `sum` counts as 0 in the others, provided that some episode
// had it: one of these, or an earlier one if its place is in `seen`.
Metrics MeanMetrics(const v1::EnvSpec& env, const Episodes& episodes,
                    std::span<const int32_t> seen = {});

}  // namespace eligo
