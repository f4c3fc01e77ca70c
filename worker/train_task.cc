#include "worker/train_task.h"

#include "core/base/status_macros.h"
#include "core/learning/learner_state.h"
#include "core/protocol/chunks.h"
#include "worker/phase_clock.h"

namespace eligo {
namespace {

// Gives every rank the Gradients of all, by rank.
absl::StatusOr<std::vector<ToCoordinator>> Exchange(ToCoordinator mine, Group& group) {
  // The message goes as one more attachment, and all of them as one chunk.
  mine.attachments.push_back(Buffer::CopyOf(mine.message.SerializeAsString()));
  v1::TensorChunk chunk;
  for (const Buffer& attachment : mine.attachments) {
    chunk.add_sizes(attachment.size());
    chunk.mutable_data()->append(attachment.bytes());
  }
  PhaseClock::Enter(Phase::kWaiting);
  ELIGO_ASSIGN_OR_RETURN(const auto ranks, group.Gather(chunk.SerializeAsString()));
  PhaseClock::Enter(Phase::kAggregation);

  absl::Status unreadable = absl::CancelledError("what a rank sent cannot be read");
  std::vector<ToCoordinator> answers;
  for (const std::string& bytes : ranks) {
    if (!chunk.ParseFromString(bytes)) return unreadable;
    ByteBudget budget(bytes.size());
    auto buffers =
        ChunkJoiner(budget).Add(/*first=*/true, chunk, /*spooled=*/false).value_or(std::nullopt);
    ToCoordinator& answer = answers.emplace_back();
    if (!buffers || buffers->empty() || !answer.message.ParseFromString(buffers->back().bytes())) {
      return unreadable;
    }
    buffers->pop_back();
    answer.attachments = *std::move(buffers);
  }
  return answers;
}

// Does what the coordinator does for a job on several workers, with the same Learner. The ranks of
// a group each do all of it, by their leader's clock, so they stay in step.
class TrainingLoop : public std::enable_shared_from_this<TrainingLoop> {
 public:
  TrainingLoop(v1::Train train, Assignment& assignment, std::function<absl::Time()> clock,
               int most_points, std::shared_ptr<v1::Trained> progress)
      : train_(std::move(train)),
        assignment_(assignment),
        clock_(std::move(clock)),
        most_points_(most_points),
        progress_(std::move(progress)),
        batch_(assignment.job.spec().rollout()),
        lap_(clock_()) {}

  absl::StatusOr<Sequel> Begin(std::vector<Buffer> attachments) {
    ELIGO_RETURN_IF_ERROR(FindRanks());
    absl::StatusOr<Checkpoint> state =
        ReadLearnerState(train_.state(), attachments, assignment_.job, assignment_.layout);
    if (!state.ok()) return absl::AbortedError(state.status().message());
    if (assignment_.learner) {
      learner().Replace(*std::move(state));
    } else {
      assignment_.learner.emplace(*std::move(state));
      if (assignment_.group == nullptr) ELIGO_RETURN_IF_ERROR(OpenDeviceLearner());
    }
    rollout_began_ = learner().tally().train_seconds();
    return NextTask();
  }

 private:
  Learner& learner() const { return *assignment_.learner; }

  absl::Status FindRanks() {
    const Group* group = assignment_.group.get();
    const int shards = assignment_.job.spec().rollout().shards();
    ranks_.resize(group != nullptr ? group->size() : 1);
    for (int shard = 0; shard < shards; ++shard) {
      const size_t rank = shard < train_.ranks_size() ? train_.ranks(shard) : 0;
      if (rank < ranks_.size()) ranks_[rank].push_back(shard);
    }
    if (ranks_[rank()] == ShardsOf(assignment_) && assignment_.prepared) return absl::OkStatus();
    return absl::AbortedError("it does not hold the shards that it is to train");
  }

  int rank() const { return assignment_.group != nullptr ? assignment_.group->rank() : 0; }

  absl::Status OpenDeviceLearner() {
    std::vector<Shard*> shards;
    shards.reserve(assignment_.shards.size());
    for (const auto& [index, held] : assignment_.shards) shards.push_back(held.shard.get());
    auto opened = assignment_.prepared->LearnOnDevice(shards, assignment_.slots.size());
    // Nothing has been done yet, so the job can wait or go elsewhere.
    if (absl::IsResourceExhausted(opened.status()))
      return absl::AbortedError(opened.status().message());
    ELIGO_ASSIGN_OR_RETURN(assignment_.device_learner, std::move(opened));
    return absl::OkStatus();
  }

  std::unique_ptr<ShardTask> NextTask() {
    // A device's own optimiser cannot let the actor rest.
    if (assignment_.device_learner != nullptr &&
        learner().tally().steps() >= learner().spec().optimizer().critic_first_steps()) {
      return CallTask(assignment_, std::bind_front(&TrainingLoop::RunOnDevice, shared_from_this()));
    }
    return GradientTask(ranks_[rank()],
                        {learner().state().weights, learner().tally().steps(),
                         learner().cursor().Next(), learner().tally().stage()},
                        assignment_,
                        std::bind_front(&TrainingLoop::TakeGradients, shared_from_this()));
  }

  absl::StatusOr<Sequel> RunOnDevice() {
    ELIGO_ASSIGN_OR_RETURN(LearnedRollout rollout,
                           assignment_.device_learner->Run(learner().state()));
    return GoOn(learner().Learn(std::move(rollout), Lap()));
  }

  absl::StatusOr<Sequel> TakeGradients(ToCoordinator mine) {
    PhaseClock::Enter(Phase::kAggregation);
    mine.message.mutable_gradients()->set_seconds(Lap());
    std::vector<ToCoordinator> answers;
    if (assignment_.group == nullptr) {
      answers.push_back(std::move(mine));
    } else {
      ELIGO_ASSIGN_OR_RETURN(answers, Exchange(std::move(mine), *assignment_.group));
    }
    const double seconds = answers.front().message.gradients().seconds();
    for (size_t i = 0; i < answers.size(); ++i) {
      ELIGO_RETURN_IF_ERROR(batch_.Add(ranks_[i], learner().cursor().at_boundary(),
                                       std::move(answers[i]), assignment_.layout));
    }
    Batch batch = batch_.Take();
    batch.version = learner().tally().updates();
    return GoOn(learner().Learn(std::move(batch), seconds));
  }

  absl::StatusOr<Sequel> GoOn(absl::StatusOr<Learner::Outcome> outcome) {
    ELIGO_RETURN_IF_ERROR(outcome.status());
    if (!learner().cursor().at_boundary()) return NextTask();
    if (outcome->point) *progress_->add_points() = *std::move(outcome->point);
    for (std::string& notice : outcome->notices) progress_->add_notices(std::move(notice));

    const v1::Tally& tally = learner().tally();
    const double now = tally.train_seconds();
    const double next_end = 2 * now - std::exchange(rollout_began_, now);
    if (!learner().stopped() && !learner().evaluation_due() &&
        next_end < train_.state().tally().train_seconds() + train_.seconds() &&
        tally.updates() < train_.until_update() && progress_->points_size() < most_points_) {
      return NextTask();
    }
    ToCoordinator answer;
    v1::Trained& trained = *answer.message.mutable_trained();
    if (rank() == 0) {
      trained = std::move(*progress_);
      Attach(learner().state(), *trained.mutable_state(), answer.attachments);
    }
    learner().Replace({});
    return answer;
  }

  // The seconds since the last call.
  double Lap() {
    const absl::Time now = clock_();
    return absl::ToDoubleSeconds(now - std::exchange(lap_, now));
  }

  const v1::Train train_;
  Assignment& assignment_;
  const std::function<absl::Time()> clock_;
  const int most_points_;
  const std::shared_ptr<v1::Trained> progress_;
  std::vector<std::vector<int>> ranks_;  // The shards of each.
  BatchBuilder batch_;
  absl::Time lap_;
  double rollout_began_ = 0;  // In the tally's seconds.
};

}  // namespace

std::unique_ptr<ShardTask> TrainTask(v1::Train train, std::vector<Buffer> attachments,
                                     Assignment& assignment, std::function<absl::Time()> clock,
                                     int most_points, std::shared_ptr<v1::Trained> progress) {
  auto loop = std::make_shared<TrainingLoop>(std::move(train), assignment, std::move(clock),
                                             most_points, std::move(progress));
  return CallTask(assignment, [loop, attachments = std::move(attachments)]() mutable {
    return loop->Begin(std::move(attachments));
  });
}

}  // namespace eligo
