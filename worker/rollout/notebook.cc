#include "worker/rollout/notebook.h"

#include <algorithm>

#include "core/base/finite.h"
#include "core/base/random.h"
#include "core/base/status_macros.h"
#include "core/job/starting_defaults.h"
#include "worker/envs/widths.h"

namespace eligo {
namespace {

constexpr double kMostBytes = 64 << 20;

// Calls `visit` with each list, the name of its section, and the width of its rows.
template <typename AnyLessons, typename Visit>
void ForEachList(AnyLessons& lessons, const Widths& widths, const Visit& visit) {
  visit(lessons.moments, "lessons.moments", size_t{1});
  visit(lessons.observations, "lessons.observations", widths.observation);
  visit(lessons.masks, "lessons.masks", widths.mask);
  visit(lessons.choices, "lessons.choices", widths.choices);
  visit(lessons.amounts, "lessons.amounts", widths.amounts);
}

double RowBytes(const Widths& widths) {
  return 4.0 * (widths.observation + widths.action) + widths.mask + 1;
}

// An old policy that teaches has no such setting. Its weight must not change if the run is
// extended.
v1::Schedule WeightOf(const v1::JobSpec& spec) {
  return spec.has_imitation() ? spec.imitation().weight()
                              : FadingWeight(spec.optimizer().critic_first_steps(), /*steps=*/0);
}

}  // namespace

double ImitationWeight(const JobSetup& setup, int64_t steps) {
  if (steps < setup.spec.optimizer().critic_first_steps()) return 1;
  return setup.Scheduled(WeightOf(setup.spec), steps);
}

double Notebook::EstimateBytes(const JobSetup& setup) {
  if (setup.make_teacher == nullptr) return 0;
  const v1::JobSpec& spec = setup.spec;
  const v1::Schedule weight = WeightOf(spec);
  const bool ends = weight.has_steps() && weight.end() == 0;
  const int64_t steps =
      std::max(spec.optimizer().critic_first_steps(), ends ? weight.steps() : spec.stop().steps());
  const double row = RowBytes(Widths(setup.task));
  return row * setup.config.envs * setup.config.steps +
         std::min(kMostBytes, row * steps / spec.rollout().shards());
}

absl::Status Notebook::Add(const ObservationRows& observations, std::span<const uint8_t> masks,
                           std::span<const Ending> endings, std::span<const EpisodeProgress> before,
                           uint64_t clock) {
  const Widths widths(setup_.task);
  const size_t dropped = lessons_.size() * RowBytes(widths) > kMostBytes ? samples() : 0;
  const size_t first = lessons_.size() - dropped;
  ForEachList(lessons_, widths, [&](auto& list, auto /*name*/, size_t width) {
    list.erase(list.begin(), list.begin() + dropped * width);
    list.resize((first + samples()) * width);
  });
  std::ranges::copy(masks, lessons_.masks.begin() + first * widths.mask);
  const size_t envs = range_.count;
  for (size_t i = 0; i < samples(); ++i) {
    const std::span<float> row = std::span(lessons_.observations)
                                     .subspan((first + i) * widths.observation, widths.observation);
    observations.Read(i, 0, row);
    const bool begins = i < envs ? before[i].length == 0 : endings[i - envs] != Ending::kNone;
    lessons_.moments[first + i] = endings[i] == Ending::kIdle ? Moment::kIdle
                                  : begins                    ? Moment::kFirst
                                                              : Moment::kLater;
  }

  Lessons replayed;
  size_t row = first;
  if (teacher_ == nullptr) {
    ELIGO_ASSIGN_OR_RETURN(teacher_, setup_.make_teacher(setup_.config.steps, range_.count));
    row = FirstOfRunningEpisodes(first);
    // Other episodes begin before that row, so the teacher gets those wrong this time.
    if (row < first) replayed = lessons_;
  }
  for (; row <= first; row += samples()) {
    const uint64_t began = clock - (lessons_.size() - row) / envs;
    const uint32_t seed =
        RandomStream(range_.seed, Purpose::kTeacher, range_.first, began).Bits32();
    ELIGO_RETURN_IF_ERROR(teacher_->Label(row < first ? replayed : lessons_, row, seed));
  }
  return absl::OkStatus();
}

size_t Notebook::FirstOfRunningEpisodes(size_t last_rollout) const {
  const size_t envs = range_.count;
  size_t earliest = last_rollout;
  for (size_t env = 0; env < envs; ++env) {
    size_t row = last_rollout + env;
    while (row >= envs && lessons_.moments[row] == Moment::kLater) row -= envs;
    earliest = std::min(earliest, row - row % samples());
  }
  return earliest;
}

void Notebook::Close() {
  lessons_ = {};
  teacher_.reset();
}

void Notebook::Save(std::vector<SectionWriter>& sections) const {
  ForEachList(lessons_, Widths(setup_.task),
              [&](const auto& list, const char* name, size_t /*width*/) {
                sections.push_back(SectionWriter::Copying(name, std::as_bytes(std::span(list))));
              });
}

absl::Status Notebook::Restore(Sections& sections) {
  bool sound = true;
  ForEachList(lessons_, Widths(setup_.task),
              [&]<typename T>(std::vector<T>& list, const char* name, size_t width) {
                const absl::StatusOr<std::string_view> bytes = sections.Take(name);
                const std::span<const T> values = ValuesIn<T>(bytes.value_or(""));
                list.assign(values.begin(), values.end());
                sound &= bytes.ok() && list.size() == lessons_.size() * width;
              });
  if (sound && lessons_.size() % samples() == 0 &&
      AllFinite(std::span<const float>(lessons_.amounts))) {
    return absl::OkStatus();
  }
  return absl::DataLossError("the teacher's actions are of another size, or not finite");
}

}  // namespace eligo
