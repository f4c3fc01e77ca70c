#include "core/job/resume.h"

#include <google/protobuf/util/message_differencer.h>

#include <map>
#include <memory>
#include <tuple>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/base/text.h"
#include "core/job/schema.h"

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

// By path.
auto Curves(v1::JobSpec spec) {
  v1::OptimizerSpec& optimizer = *spec.mutable_optimizer();
  if (!optimizer.has_critic_learning_rate()) {
    *optimizer.mutable_critic_learning_rate() = optimizer.learning_rate();
  }
  std::map<std::string, decltype(Curve({}, {}))> curves;
  schema::VisitFields(
      spec, [&](schema::Message& owner, const schema::Field& field, const std::string& path) {
        if (field.message_type() != v1::Schedule::descriptor() || !schema::IsSet(owner, field))
          return;
        const schema::Message& schedule = owner.GetReflection()->GetMessage(owner, &field);
        curves[path] = Curve(google::protobuf::DownCastMessage<v1::Schedule>(schedule), spec);
      });
  return curves;
}

std::unique_ptr<schema::Message> FixedPart(const schema::Message& job) {
  std::unique_ptr<schema::Message> fixed(job.New());
  fixed->CopyFrom(job);
  schema::VisitFields(
      *fixed, [](schema::Message& owner, const schema::Field& field, const std::string& /*path*/) {
        if (schema::RuleOf(field).resumable()) owner.GetReflection()->ClearField(&owner, &field);
      });
  return fixed;
}

}  // namespace

absl::Status CheckResumable(const schema::Message& before, const schema::Message& after) {
  std::string differences;
  {
    google::protobuf::util::MessageDifferencer differencer;
    differencer.ReportDifferencesToString(&differences);
    if (differencer.Compare(*FixedPart(before), *FixedPart(after))) return absl::OkStatus();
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
