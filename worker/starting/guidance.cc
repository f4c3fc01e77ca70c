#include "worker/starting/guidance.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/job/curriculum.h"
#include "worker/envs/matching.h"
#include "worker/envs/trial.h"
#include "worker/envs/widths.h"
#include "worker/rollout/observation_statistics.h"
#include "worker/starting/policy_teacher.h"

namespace eligo {
namespace {

constexpr size_t kMostMeasuredLessons = 2048;

absl::Status CheckSameSpaces(v1::Task stage, const v1::Task& last) {
  stage.set_max_episode_steps(last.max_episode_steps());
  if (google::protobuf::util::MessageDifferencer::Equals(stage, last)) return absl::OkStatus();
  const absl::Status matched = MatchTasks(last, stage).status();
  return absl::InvalidArgumentError(absl::StrCat(
      "its spaces differ from the last stage's, which the policy is for",
      matched.ok() ? " (in their bounds, masks or order of keys)" : ": ", matched.message(),
      "; give all stages the same spaces, with padding where one needs less"));
}

absl::Status TryTeacher(const JobSetup& setup) {
  const EnvRange range = {.seed = setup.spec.seed(), .count = CopiesToTry(setup.spec, 1)};
  ELIGO_ASSIGN_OR_RETURN(const auto teacher, setup.make_teacher(1, range.count));
  ELIGO_ASSIGN_OR_RETURN(const auto environment, setup.MakeEnvironments(range));
  const Widths widths(setup.task);
  Lessons lessons = {.moments = std::vector(range.count, Moment::kFirst),
                     .observations = std::vector<float>(range.count * widths.observation),
                     .masks = std::vector<uint8_t>(range.count * widths.mask)};
  ELIGO_RETURN_IF_ERROR(environment->Start({lessons.observations, lessons.masks}));
  return teacher->Label(lessons, 0, 0);
}

}  // namespace

absl::Status AddStages(const v1::JobSpec& spec, JobSetup& setup) {
  for (int stage = 0; stage < spec.curriculum_size(); ++stage) {
    v1::JobSpec own = setup.spec;
    *own.mutable_env() = EnvAtStage(spec, stage);
    const absl::StatusOr<TriedEnvironment> tried = SurveyEnvironment(own, setup.make_environment);
    ELIGO_RETURN_IF_ERROR(
        Annotate(tried.ok() ? CheckSameSpaces(tried->task, setup.task) : tried.status(),
                 absl::StrCat("curriculum, stage ", stage + 1, " of ", spec.curriculum_size())));
    setup.stages.push_back({own.env(), tried->task});
  }
  return absl::OkStatus();
}

absl::Status AddImitation(const Surroundings& surroundings, JobSetup& setup) {
  const v1::JobSpec& spec = setup.spec;
  if (spec.imitation().has_demonstrations()) {
    absl::StatusOr<Lessons> lessons = ReadDemonstrations(spec, setup.task, surroundings);
    if (!lessons.ok()) return Annotate(lessons.status(), "imitation.demonstrations");
    setup.demonstrations = std::make_shared<const Lessons>(*std::move(lessons));
  } else if (spec.imitation().has_teacher()) {
    setup.make_teacher = PythonTeachers(spec, setup.task, surroundings);
    return TryTeacher(setup);
  } else if (spec.model().has_init_from() && spec.optimizer().critic_first_steps() > 0) {
    setup.make_teacher = PolicyTeachers(setup, surroundings.files[kInitFile].bytes());
  }
  return absl::OkStatus();
}

void MeasureDemonstrations(const JobSetup& setup, Normalizer& normalizer) {
  if (setup.demonstrations == nullptr || normalizer.observations.count() > 0) return;
  const Lessons& lessons = *setup.demonstrations;
  const size_t count = std::min(lessons.size(), kMostMeasuredLessons);
  const size_t width = setup.graph.observation_size();
  ObservationRows rows(setup, count);
  for (size_t row = 0; row < count; ++row) {
    rows.Write(
        row, std::span(lessons.observations).subspan(row * lessons.size() / count * width, width));
  }
  const Moments seen =
      MeasureObservations(setup, rows, std::vector(count, Ending::kNone), normalizer.observations);
  normalizer.observations.Merge(seen);
}

}  // namespace eligo
