#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/protocol/figures.h"
#include "eligo/v1/checkpoint.pb.h"

namespace eligo {

// Gathers what a job's learning curve shows, and says when it gets a point.
class CurveRecorder {
 public:
  // Whether the rollout that is about to start should give one.
  bool TakePoint(const v1::Tally& tally, int64_t stop_steps);

  void AddUpdate(double gradient_norm) { gradient_norm_.Add({gradient_norm, 1}); }
  void AddFigures(const Figures& figures);
  // Of so many steps.
  void AddRollout(const v1::RolloutReport& report, int64_t steps);

  // The point for all that was added since the last one.
  v1::Progress Point(const v1::EnvSpec& env, const v1::Tally& tally);

  // Once: a notice of an action that has been at its bounds in nearly every recent step.
  std::optional<std::string> TakeClippingNotice();

 private:
  Average gradient_norm_;
  Figures figures_;
  // For each continuous action: since the last point, and since the last look for a notice.
  std::vector<Average> clipped_;
  std::vector<Average> recently_clipped_;
  bool noticed_clipping_ = false;
  double trace_square_ = 0;  // When last measured.
  int64_t next_point_steps_ = 0;
  double next_point_seconds_ = 0;
};

}  // namespace eligo
