#include "server/training/pace.h"

#include <algorithm>
#include <utility>

namespace eligo {
namespace {

// Twice the workers save at most half of the computing, which must be well over a trip.
constexpr int kTripsInAnUpdate = 4;
// A change of workers costs about as much as the start did, and may have to be undone.
constexpr int kStartsInTheRest = 10;
// One slow measurement is no reason to give up workers that take time to get back.
constexpr int kSlowerVerdicts = 2;

}  // namespace

void Pace::Begin(int workers, absl::Duration start) {
  workers_ = workers;
  start_ = start;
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

bool Pace::Judge(int64_t steps_left, absl::Duration shortest, absl::Time now) {
  if (sum_.elapsed < shortest || sum_.updates == 0 || sum_.steps == 0) return false;
  const Round sum = std::exchange(sum_, {});
  const absl::Duration step_time = sum.elapsed / sum.steps;
  const int before = most_workers_;

  if (narrower_ && workers_ > narrower_->workers) {
    slower_ = step_time < narrower_->step_time ? 0 : slower_ + 1;
    if (slower_ == kSlowerVerdicts) {
      most_workers_ = std::exchange(narrower_, std::nullopt)->workers;
      // So that tries take at most a fiftieth of the time.
      patience_ = std::max(2 * patience_, 50 * (2 * start_ + kSlowerVerdicts * sum.elapsed));
      next_try_ = now + patience_;
    }
    if (slower_ > 0) return most_workers_ != before;
  }
  const bool promising = sum.computing / sum.updates > kTripsInAnUpdate * *trip_ &&
                         step_time * steps_left > kStartsInTheRest * start_ && now >= next_try_;
  // Memory may have put it on more workers than it asked for.
  if (promising) {
    most_workers_ = 2 * workers_;
    narrower_ = {workers_, step_time};
  } else {
    most_workers_ = std::min(most_workers_, workers_);
  }
  return most_workers_ != before;
}

}  // namespace eligo
