#include "worker/rollout/observation_statistics.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "core/tensor/strays.h"

namespace eligo {
namespace {

// Rows that cannot be read in place are copied so many columns at a time.
constexpr size_t kBlockColumns = 256;

// `all` is the spread of all readings. Those that are NaN are none.
template <typename Reading>
Spread WithoutStrays(const Spread& running, const Spread& all, size_t count, Reading reading) {
  const Fence fence = FenceOf(running, all, count, reading);
  const auto is_stray = [&](size_t i) { return !fence.Holds(reading(i)); };
  if (fence.IsOpen() || std::ranges::none_of(std::views::iota(size_t{0}, count), is_stray)) {
    return all;
  }
  std::vector<float> kept;
  kept.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    if (!is_stray(i)) kept.push_back(reading(i));
  }
  Spread spread = kept.empty() ? running : Moments::Of(kept, 1)[0];
  spread.variance = std::max(spread.variance, fence.least_variance);
  return spread;
}

class Measurement {
 public:
  Measurement(const JobSetup& setup, const ObservationRows& rows, std::span<const Ending> endings,
              const Moments& running)
      : setup_(setup),
        rows_(rows),
        endings_(endings),
        running_(running),
        width_(running.width()),
        played_(endings.size() - std::ranges::count(endings, Ending::kIdle)) {}

  Moments Run() && {
    if (width_ == 0 || played_ == 0) return Moments(width_);
    if (!rows_.packed() && played_ == endings_.size()) {
      const std::span<const float> all = rows_.floats().first(played_ * width_);
      moments_ = Moments::Of(all, width_);
      LeaveOutStrays(0, width_, [&](size_t sample, size_t i) { return all[sample * width_ + i]; });
    } else {
      const std::vector<double> zeros(width_);
      moments_ = Moments::FromParts(played_, zeros, zeros);
      for (size_t first = 0; first < width_; first += kBlockColumns) {
        MeasureBlock(first, std::min(kBlockColumns, width_ - first));
      }
    }
    for (const ObservationUses::Group& group : setup_.uses.groups) MeasureGroup(group);
    return std::move(moments_);
  }

 private:
  void MeasureBlock(size_t first, size_t columns) {
    const auto is_raw = [&](size_t i) { return running_[first + i].IsRaw(); };
    if (std::ranges::all_of(std::views::iota(size_t{0}, columns), is_raw)) return;
    std::vector<float> block(played_ * columns);
    std::vector<size_t> starts(endings_.size());
    for (size_t sample = 0, start = 0; sample < endings_.size(); ++sample) {
      if (endings_[sample] == Ending::kIdle) continue;
      rows_.Read(sample, first, std::span(block).subspan(start, columns));
      starts[sample] = std::exchange(start, start + columns);
    }
    const Moments part = Moments::Of(block, columns);
    for (size_t i = 0; i < columns; ++i) moments_.Set(first + i, part[i].mean, part[i].variance);
    LeaveOutStrays(first, columns, [&](size_t sample, size_t i) {
      return endings_[sample] == Ending::kIdle ? NAN : block[starts[sample] + i];
    });
  }

  template <typename Reading>
  void LeaveOutStrays(size_t first, size_t columns, Reading reading) {
    for (size_t i = 0; i < columns && setup_.spec.normalize().version() > 1; ++i) {
      const Spread spread = WithoutStrays(running_[first + i], moments_[first + i], endings_.size(),
                                          [&](size_t sample) { return reading(sample, i); });
      moments_.Set(first + i, spread.mean, spread.variance);
    }
  }

  void MeasureGroup(const ObservationUses::Group& group) {
    const auto at = [&](size_t sample, size_t column) {
      float value = 0;
      if (!rows_.packed()) return rows_.floats()[sample * width_ + column];
      rows_.Read(sample, column, {&value, 1});
      return value;
    };
    std::vector<float> readings;
    for (size_t sample = 0; sample < endings_.size(); ++sample) {
      if (endings_[sample] == Ending::kIdle) continue;
      for (const auto& [element, flag, absent] : group) {
        if (flag == kNone || at(sample, flag) != (absent ? 1 : 0))
          readings.push_back(at(sample, element));
      }
    }
    const Spread running = running_[group.front().element];
    if (running.IsRaw()) return;  // As the policy that the job began from had it.
    const Spread spread = readings.empty()
                              ? running
                              : WithoutStrays(running, Moments::Of(readings, 1)[0], readings.size(),
                                              [&](size_t i) { return readings[i]; });
    for (const auto& member : group) moments_.Set(member.element, spread.mean, spread.variance);
  }

  const JobSetup& setup_;
  const ObservationRows& rows_;
  const std::span<const Ending> endings_;
  const Moments& running_;
  const size_t width_;
  const size_t played_;
  Moments moments_;
};

}  // namespace

Moments MeasureObservations(const JobSetup& setup, const ObservationRows& rows,
                            std::span<const Ending> endings, const Moments& running) {
  return Measurement(setup, rows, endings, running).Run();
}

}  // namespace eligo
