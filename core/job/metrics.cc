#include "core/job/metrics.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "core/job/limits.h"

namespace eligo {

bool IsMetricKey(std::string_view key) {
  const auto needs_quotes = [](char c) { return absl::ascii_iscntrl(c) || c == ',' || c == '"'; };
  return !key.empty() && key.size() <= kMaxMetricKeyBytes &&
         std::ranges::none_of(key, needs_quotes) && absl::StripAsciiWhitespace(key) == key;
}

std::vector<std::string> MetricKeys(const v1::EnvSpec& env) {
  std::vector<std::string> keys = {"is_success", "episode_return"};
  for (const auto& [key, reduction] : env.metrics()) keys.push_back(key);
  std::sort(keys.begin() + kUnaskedMetrics, keys.end());
  return keys;
}

Metrics MeanMetrics(const v1::EnvSpec& env, const Episodes& episodes,
                    std::span<const int32_t> seen) {
  Metrics means;
  const std::vector<std::string> keys = MetricKeys(env);
  for (int place = 0; place < std::ssize(keys); ++place) {
    const auto named = env.metrics().find(keys[place]);
    const bool is_named = named != env.metrics().end();
    if (is_named && place < kUnaskedMetrics) continue;
    double sum = 0;
    int count = 0;
    for (const v1::Episode& episode : episodes) {
      if (place >= episode.metrics_size() || std::isnan(episode.metrics(place))) continue;
      sum += episode.metrics(place);
      ++count;
    }
    if (is_named && named->second == v1::METRIC_REDUCTION_SUM &&
        (count > 0 || std::ranges::count(seen, place) > 0)) {
      count = episodes.size();
    }
    if (std::isfinite(sum / count)) means[keys[place]] = sum / count;
  }
  return means;
}

}  // namespace eligo
