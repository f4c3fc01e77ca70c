#include "worker/envs/as_trained.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/job/task.h"
#include "core/job/wording.h"
#include "core/tensor/action_units.h"
#include "google/protobuf/util/message_differencer.h"

namespace eligo {
namespace {

// Puts each of the rows from the environment's order into the policy's.
template <typename T>
void ToPolicysOrder(const Permutation& places, std::span<T> rows) {
  if (places.empty()) return;
  const std::vector<T> given(rows.begin(), rows.end());
  for (size_t row = 0; row < rows.size(); row += places.size()) {
    for (size_t i = 0; i < places.size(); ++i) rows[row + places[i]] = given[row + i];
  }
}

template <typename T>
std::vector<T> InEnvironmentsOrder(const Permutation& places, std::span<const T> rows) {
  std::vector<T> own(rows.begin(), rows.end());
  for (size_t row = 0; !places.empty() && row < rows.size(); row += places.size()) {
    for (size_t i = 0; i < places.size(); ++i) own[row + i] = rows[row + places[i]];
  }
  return own;
}

class Rearranged final : public Environment {
 public:
  Rearranged(std::unique_ptr<Environment> inner, v1::Task task, Matching matching)
      : inner_(std::move(inner)), task_(std::move(task)), matching_(std::move(matching)) {}

  const v1::Task& task() const override { return task_; }
  std::span<const double> metrics(int env) const override { return inner_->metrics(env); }
  v1::Trial Survey() const override { return inner_->Survey(); }
  std::string Save() const override { return inner_->Save(); }

  absl::Status Start(const Observations& out) override {
    ELIGO_RETURN_IF_ERROR(inner_->Start(out));
    return Rearrange(out);
  }

  absl::Status Step(const Actions& actions, const Transitions& out) override {
    const auto choices = InEnvironmentsOrder(matching_.choices, actions.discrete);
    auto amounts = InEnvironmentsOrder(matching_.amounts, actions.continuous);
    const v1::ContinuousActions& box = ContinuousOf(inner_->task());
    for (int at = 0; float& amount : amounts) {
      const int i = at++ % box.low_size();
      amount = ActionUnits(box.low(i), box.high(i)).ForEnvironment(amount);
    }
    ELIGO_RETURN_IF_ERROR(inner_->Step({choices, amounts}, out));
    const size_t width = matching_.observation.size();
    for (size_t env = 0; env < out.endings.size(); ++env) {
      if (!EndsEpisode(out.endings[env])) continue;
      ToPolicysOrder(matching_.observation, out.last_observations.subspan(env * width, width));
    }
    return Rearrange(out.next);
  }

  absl::Status Restore(std::string_view state, const Observations& out,
                       std::span<uint8_t> abandoned) override {
    ELIGO_RETURN_IF_ERROR(inner_->Restore(state, out, abandoned));
    return Rearrange(out);
  }

 private:
  absl::Status Rearrange(const Observations& out) const {
    ToPolicysOrder(matching_.observation, out.values);
    ToPolicysOrder(matching_.options, out.masks);
    return absl::OkStatus();
  }

  const std::unique_ptr<Environment> inner_;
  const v1::Task task_;
  const Matching matching_;
};

}  // namespace

TrainedView AsTrained(const v1::Task& trained, const v1::Task& given, const Matching& matching,
                      EnvironmentFactory make_environment) {
  using google::protobuf::util::MessageDifferencer;
  v1::Task task = given;
  if (HasParts(given.observation_space())) {
    *task.mutable_observation_space() = trained.observation_space();
  }
  if (HasParts(given.action_space())) *task.mutable_action_space() = trained.action_space();
  if (given.has_discrete()) *task.mutable_discrete()->mutable_sizes() = trained.discrete().sizes();
  if (given.has_continuous()) *task.mutable_continuous() = ContinuousOf(trained);
  if (given.has_mixed_continuous()) *task.mutable_mixed_continuous() = ContinuousOf(trained);
  if (MessageDifferencer::Equals(task, given)) return {task, std::move(make_environment)};
  return {task,
          [task, given, matching, make = std::move(make_environment)](
              const v1::EnvSpec& spec,
              const EnvRange& range) -> absl::StatusOr<std::unique_ptr<Environment>> {
            ELIGO_ASSIGN_OR_RETURN(std::unique_ptr<Environment> inner, make(spec, range));
            v1::Task expected = given;
            v1::Task shown = task;
            // The spec may have gained a time limit.
            expected.set_max_episode_steps(inner->task().max_episode_steps());
            shown.set_max_episode_steps(inner->task().max_episode_steps());
            if (!MessageDifferencer::Equals(inner->task(), expected)) {
              return absl::FailedPreconditionError(absl::StrCat(
                  "the spaces of ", Quoted(NameOf(spec)), " changed since it was first made"));
            }
            return std::make_unique<Rearranged>(std::move(inner), std::move(shown), matching);
          }};
}

}  // namespace eligo
