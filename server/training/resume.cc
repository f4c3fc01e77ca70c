#include "server/training/resume.h"

#include <google/protobuf/util/message_differencer.h>

#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/text.h"

namespace eligo {
namespace {

auto Curve(const v1::Schedule& schedule, const v1::JobSpec& spec) {
  if (!schedule.has_end() || schedule.end() == schedule.start()) {
    return std::tuple(schedule.start(), schedule.start(), v1::SCHEDULE_SHAPE_LINEAR, int64_t{0});
  }
  return std::tuple(schedule.start(), schedule.end(),
                    std::max(schedule.shape(), v1::SCHEDULE_SHAPE_LINEAR),
                    schedule.has_steps() ? schedule.steps() : spec.stop().steps());
}

auto Curves(const v1::JobSpec& spec) {
  const v1::OptimizerSpec& optimizer = spec.optimizer();
  return std::tuple(Curve(spec.actor_critic().entropy_weight(), spec),
                    Curve(spec.actor_critic().temperature(), spec),
                    Curve(optimizer.learning_rate(), spec),
                    Curve(optimizer.has_critic_learning_rate() ? optimizer.critic_learning_rate()
                                                               : optimizer.learning_rate(),
                          spec));
}

v1::JobSpec FixedPart(v1::JobSpec spec) {
  spec.clear_stop();
  spec.clear_checkpoint();
  spec.mutable_actor_critic()->clear_entropy_weight();
  spec.mutable_actor_critic()->clear_temperature();
  spec.mutable_optimizer()->clear_learning_rate();
  spec.mutable_optimizer()->clear_critic_learning_rate();
  return spec;
}

}  // namespace

absl::Status CheckResumable(const v1::JobSpec& before, const v1::JobSpec& after) {
  std::string differences;
  {
    google::protobuf::util::MessageDifferencer differencer;
    differencer.ReportDifferencesToString(&differences);
    if (differencer.Compare(FixedPart(before), FixedPart(after))) return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "only stop, checkpoint and schedules may change when a run is resumed, but this job has\n  ",
      absl::StrReplaceAll(Printable(absl::StripSuffix(differences, "\n"), 2000),
                          {{"\n", "\n  "}})));
}

bool SameSchedules(const v1::JobSpec& before, const v1::JobSpec& after) {
  return Curves(before) == Curves(after);
}

}  // namespace eligo
