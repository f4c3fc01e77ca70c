#include "server/training/pace.h"

#include <algorithm>
#include <utility>

namespace eligo {
namespace {

// Twice the workers save at most half of the computing, which must be well over a trip. The trip of
// a job's only worker is longer than an update's would be, since it carries the optimiser's state.
constexpr int kTripsInAnUpdate = 4;
constexpr int kTripsOnOneWorker = 2;
// A change of workers costs about as much as the start did, and may have to be undone.
constexpr int kStartsInTheRest = 5;
// One slow measurement is no reason to give up workers that take time to get back.
constexpr int kSlowerVerdicts = 2;

}  // namespace

void Pace::Begin(const Placement& placement, absl::Duration start, bool would_group) {
  const auto is_new = [&](const auto& share) { return !placement_.contains(share.first); };
  if (std::ranges::any_of(placement, is_new)) {
    // One that it has gone back to has nothing to prove.
    if (latest_) to_beat_ = std::exchange(latest_, std::nullopt);
  } else if (placement.size() < placement_.size()) {
    to_beat_.reset();
  }
  placement_ = placement;
  start_ = start;
  would_group_ = would_group;
  trip_.reset();
  sum_ = {};
  slower_ = 0;
}

void Pace::Add(const Round& round) {
  const absl::Duration computing = std::clamp(round.computing, absl::ZeroDuration(), round.elapsed);
  trip_ = std::min(trip_.value_or(absl::InfiniteDuration()), round.elapsed - computing);
  sum_ = {sum_.updates + round.updates, sum_.steps + round.steps, sum_.elapsed + round.elapsed,
          sum_.computing + computing};
}

void Pace::Judge(int64_t steps_left, absl::Duration shortest, absl::Time now, Reach& reach) {
  if (sum_.elapsed < shortest || sum_.updates == 0 || sum_.steps == 0) return;
  const Round sum = std::exchange(sum_, {});
  const absl::Duration step_time = sum.elapsed / sum.steps;
  const int workers = static_cast<int>(placement_.size());
  latest_ = {placement_, step_time};

  slower_ = to_beat_ && step_time >= to_beat_->step_time ? slower_ + 1 : 0;
  if (slower_ == kSlowerVerdicts) {
    reach = {.most_workers = static_cast<int>(to_beat_->placement.size()),
             .retreat = std::move(to_beat_->placement)};
    to_beat_.reset();
    latest_.reset();
    // So that tries take at most a fiftieth of the time.
    patience_ = std::max(2 * patience_, 50 * (2 * start_ + kSlowerVerdicts * sum.elapsed));
    next_try_ = now + patience_;
    return;
  }
  const bool may_try =
      slower_ == 0 && now >= next_try_ && step_time * steps_left > kStartsInTheRest * start_;
  const int trips = workers == 1 ? kTripsOnOneWorker : kTripsInAnUpdate;
  const bool promising = would_group_ || sum.computing / sum.updates > trips * *trip_;
  reach = {.most_workers = may_try && promising ? 2 * workers : workers, .may_move = may_try};
}

}  // namespace eligo
