#include "core/learning/learner_state.h"

#include "core/base/status_macros.h"
#include "core/learning/tally.h"

namespace eligo {

void Attach(const Checkpoint& state, v1::LearnerState& message, std::vector<Buffer>& attachments) {
  *message.mutable_tally() = state.header.tally();
  message.mutable_optimizer_steps()->Assign(state.optimizer.steps.begin(),
                                            state.optimizer.steps.end());
  Attach(state.weights, attachments);
  attachments.push_back(state.optimizer.first_moment.buffer());
  attachments.push_back(state.optimizer.second_moment.buffer());
  if (state.has_best()) Attach(state.best, attachments);
}

absl::StatusOr<Checkpoint> ReadLearnerState(const v1::LearnerState& message,
                                            std::span<const Buffer> attachments,
                                            v1::CheckpointHeader header, const Layout& layout) {
  constexpr size_t kWithoutBest = 5;
  if (attachments.size() < kWithoutBest) return CheckCount(attachments, kWithoutBest);
  if (!IsSound(message.tally())) return absl::InvalidArgumentError("its counts are impossible");
  Checkpoint state = {.header = std::move(header), .layout = layout};
  *state.header.mutable_tally() = message.tally();
  ELIGO_ASSIGN_OR_RETURN(state.weights, layout.ReadWeights(attachments.first(3)));
  ELIGO_ASSIGN_OR_RETURN(
      state.optimizer,
      OptimizerState::Of(state.header.spec().optimizer().kind(), layout.gradient, attachments[3],
                         attachments[4], message.optimizer_steps()));
  if (attachments.size() > kWithoutBest) {
    ELIGO_ASSIGN_OR_RETURN(state.best, layout.ReadWeights(attachments.subspan(kWithoutBest)));
  }
  return state;
}

}  // namespace eligo
