#include "worker/envs/logbook.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/job/task.h"

namespace eligo {

Logbook::Logbook(const v1::Task& task) {
  const v1::ContinuousActions& box = ContinuousOf(task);
  for (int i = 0; i < box.low_size(); ++i) amounts_.push_back({box.low(i), box.high(i)});
}

void Logbook::NoteActions(std::span<const float> amounts) {
  noted_actions_ = true;
  for (size_t i = 0; i < amounts_.size(); ++i) {
    auto& [low, high, clipped] = amounts_[i];
    if (low == high) continue;  // It has nothing to learn.
    int64_t count = 0;
    for (size_t at = i; at < amounts.size(); at += amounts_.size()) {
      count += static_cast<int>(amounts[at] <= low) + static_cast<int>(amounts[at] >= high);
    }
    clipped += count;
  }
}

void Logbook::NoteEpisode(std::span<const double> metrics) {
  width_ = metrics.size();
  metrics_.insert(metrics_.end(), metrics.begin(), metrics.end());
}

void Logbook::Report(v1::RolloutReport& report) {
  if (std::exchange(noted_actions_, false)) {
    for (Amount& amount : amounts_) report.add_clipped_actions(std::exchange(amount.clipped, 0));
  }
  std::span<const double> rest = std::span(metrics_).last(width_ * report.episodes_size());
  for (v1::Episode& episode : *report.mutable_episodes()) {
    const std::span<const double> own = rest.first(width_);
    rest = rest.subspan(width_);
    if (std::ranges::all_of(own, [](double value) { return std::isnan(value); })) continue;
    episode.mutable_metrics()->Assign(own.begin(), own.end());
  }
  metrics_.clear();
}

}  // namespace eligo
