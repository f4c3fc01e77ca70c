#include "worker/worker.h"

#include <algorithm>
#include <mutex>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "core/base/lack_of_memory.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/protocol/footprint.h"
#include "worker/abandonment.h"
#include "worker/phase_clock.h"
#include "worker/train_task.h"

namespace eligo {
namespace {

// The coordinator asked for something that the protocol rules out.
absl::Status Confused(std::string_view what) {
  return absl::AbortedError(absl::StrCat("the worker cannot follow the coordinator: ", what));
}

constexpr std::string_view kWorker = "the worker";

// Fails with ResourceExhausted unless that many shards fit.
absl::Status CheckMemory(const Footprint& footprint, int shards, int64_t available) {
  if (footprint.OnWorker(shards) <= available) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      footprint.Shortfall(shards, footprint.OnWorker(shards), available));
}

}  // namespace

// It lasts until the job's next Assign or Release, since trying an environment can take seconds.
struct Worker::Preparation {
  std::atomic<bool> dropped = false;
  std::shared_ptr<const PreparedJob> job;  // Set before the answer is sent.
};

// Where an answer goes.
struct Worker::Reply {
  void Send(absl::StatusOr<ToCoordinator> result) const {
    ToCoordinator answer;
    if (result.ok()) {
      answer = *std::move(result);
    } else {
      if (before_failure) before_failure();
      v1::Failure& failure = *answer.message.mutable_failure();
      failure.set_kind(Blame(result.status()));
      failure.set_reason(Printable(result.status().message()));
      if (describe_failure) describe_failure(failure);
    }
    answer.message.set_request(request);
    answer.message.set_job_id(job_id);
    // What was printed comes before any answer after which the job may be over.
    const bool goes_on = answer.message.has_gradients() || answer.message.has_trained();
    if (transcript) goes_on ? transcript->Add("") : transcript->Flush();
    (*send)(std::move(answer));
  }

  Printer printer() const {
    return transcript ? std::bind_front(&Transcript::Add, transcript) : Printer();
  }

  v1::Failure::Kind Blame(const absl::Status& status) const {
    if (absl::IsAborted(status)) return v1::Failure::KIND_UNFIT;
    if (absl::IsCancelled(status)) return v1::Failure::KIND_GROUP;
    if (starting && absl::IsFailedPrecondition(status)) return v1::Failure::KIND_UNFIT;
    if (starting && absl::IsResourceExhausted(status)) return v1::Failure::KIND_NO_ROOM;
    return v1::Failure::KIND_JOB;
  }

  uint64_t request;
  std::string job_id;
  bool starting;
  std::shared_ptr<const Sender> send;
  std::function<void()> before_failure;
  std::shared_ptr<Transcript> transcript;              // Null unless the worker sends logs.
  std::function<void(v1::Failure&)> describe_failure;  // May be empty.
};

// A task whose shards are being worked on, by one lane or several.
class Worker::Spreading {
 public:
  Spreading(std::shared_ptr<Assignment> assignment, std::unique_ptr<ShardTask> task, Reply reply)
      : assignment_(std::move(assignment)),
        task_(std::move(task)),
        reply_(std::move(reply)),
        unfinished_(task_->shards().size()) {}

  const std::vector<int>& shards() const { return task_->shards(); }

  // Whichever lane ends last sees to what follows.
  void Run(Assignment::Slot& slot, size_t begin, size_t end) {
    const Abandonment abandonment(assignment_->dropped);
    absl::Status status;
    for (const bool begun : {false, true}) {
      for (size_t position = begin; position < end && status.ok(); ++position) {
        if (assignment_->dropped) return;
        std::shared_ptr<Shard>& shard = assignment_->shards.at(shards()[position]).shard;
        status = CatchingLackOfMemory(kWorker, [&] {
          return begun ? task_->Run(position, shard) : task_->Begin(position, shard);
        });
      }
    }
    --slot.tasks;
    std::unique_lock lock(mutex_);
    // The lowest shard's error, so that it does not depend on the threads.
    if (!status.ok() && (error_.ok() || begin < error_begin_)) {
      error_ = std::move(status);
      error_begin_ = begin;
    }
    unfinished_ -= end - begin;
    if (unfinished_ > 0) return;
    lock.unlock();
    if (!error_.ok()) return reply_.Send(error_);
    absl::StatusOr<Sequel> sequel = CatchingLackOfMemory(kWorker, [&] { return task_->Finish(); });
    if (!sequel.ok()) return reply_.Send(sequel.status());
    if (auto* answer = std::get_if<ToCoordinator>(&*sequel)) return reply_.Send(std::move(*answer));
    Spread(assignment_, std::move(reply_), std::get<1>(*std::move(sequel)));
  }

 private:
  const std::shared_ptr<Assignment> assignment_;
  const std::unique_ptr<ShardTask> task_;
  Reply reply_;
  std::mutex mutex_;
  size_t unfinished_;
  absl::Status error_;
  size_t error_begin_ = 0;
};

Worker::Worker(WorkerOptions options, Executor& executor, Sender send)
    : options_(std::move(options)),
      executor_(executor),
      send_(std::make_shared<const Sender>(std::move(send))) {}

Worker::~Worker() {
  while (!jobs_.empty()) Release(std::string(jobs_.begin()->first));
  while (!preparations_.empty()) Release(std::string(preparations_.begin()->first));
}

ToCoordinator Worker::Hello() const {
  ToCoordinator envelope;
  v1::Hello& hello = *envelope.message.mutable_hello();
  hello.set_protocol_version(kProtocolVersion);
  hello.set_name(options_.name);
  *hello.mutable_platform() = options_.platform;
  hello.set_slots(options_.slots);
  hello.set_memory_bytes(options_.memory_bytes);
  hello.set_nccl(options_.collective != nullptr);
  hello.set_tls(options_.tls);
  return envelope;
}

Worker::Reply Worker::ReplyTo(const v1::CoordinatorMessage& request) {
  Reply reply = {request.request(), request.job_id(), request.has_prepare() || request.has_assign(),
                 send_, options_.before_failure};
  if (!options_.sends_logs) return reply;
  std::erase_if(transcripts_, [](const auto& entry) { return entry.second.expired(); });
  std::weak_ptr<Transcript>& known = transcripts_[reply.job_id];
  reply.transcript = known.lock();
  if (!reply.transcript) {
    known = reply.transcript = std::make_shared<Transcript>(reply.job_id, *send_);
  }
  return reply;
}

void Worker::Receive(ToWorker envelope) {
  const v1::CoordinatorMessage& message = envelope.message;
  if (message.request() <= last_request_) return;
  last_request_ = message.request();
  absl::Status status;
  if (message.has_round()) status = Round(envelope);
  if (message.has_train()) status = Train(envelope);
  if (message.has_save()) status = Save(envelope);
  if (message.has_evaluate()) status = Evaluate(envelope);
  if (message.has_assign()) status = Assign(envelope);
  if (message.has_open_group() || message.has_join_group()) status = FormGroup(envelope);
  if (message.has_prepare()) Prepare(envelope);
  if (message.has_release()) Release(message.job_id());
  if (message.kind_case() == v1::CoordinatorMessage::KIND_NOT_SET) {
    status = Confused("it does not know the request");
  }
  if (!status.ok()) {
    executor_.OpenLane()->Post([reply = ReplyTo(message), status] { reply.Send(status); });
  }
}

void Worker::Prepare(const ToWorker& request) {
  Release(request.message.job_id());
  const auto preparation = preparations_[request.message.job_id()] =
      std::make_shared<Preparation>();
  const JobFiles files =
      AttachedFiles(FilesOf(request.message.prepare().spec()), request.attachments);
  const Reply reply = ReplyTo(request.message);
  auto prepare = [options = options_, files, preparation, print = reply.printer(),
                  spec = request.message.prepare().spec()]() -> absl::StatusOr<ToCoordinator> {
    const Abandonment abandonment(preparation->dropped);
    ELIGO_ASSIGN_OR_RETURN(const std::shared_ptr<const PreparedJob> prepared,
                           options.prepare(spec, files, print));
    ELIGO_RETURN_IF_ERROR(prepared->CheckFlaws());
    const v1::Blueprint& blueprint = prepared->blueprint();
    ELIGO_ASSIGN_OR_RETURN(const Layout layout, Layout::Of(spec, blueprint));
    ELIGO_RETURN_IF_ERROR(
        CheckMemory(Footprint::Of(spec, blueprint, layout), 1, options.memory_bytes));
    ELIGO_ASSIGN_OR_RETURN(const Weights weights, prepared->InitialWeights(files));
    ToCoordinator answer;
    *answer.message.mutable_prepared()->mutable_blueprint() = blueprint;
    Attach(weights, answer.attachments);
    preparation->job = prepared;
    return answer;
  };
  executor_.OpenLane()->Post([reply, prepare = std::move(prepare)] {
    reply.Send(CatchingLackOfMemory(kWorker, prepare));
  });
}

absl::Status Worker::Assign(ToWorker& request) {
  const absl::StatusOr<std::shared_ptr<Assignment>> assignment = Arrange(request);
  Preparer prepare = options_.prepare;
  if (const auto found = preparations_.find(request.message.job_id());
      found != preparations_.end() && found->second->job != nullptr) {
    prepare = [job = found->second->job](const auto&...) { return job; };
  }
  Release(request.message.job_id());
  ELIGO_RETURN_IF_ERROR(assignment.status());
  jobs_[request.message.job_id()] = *assignment;
  const Reply reply = ReplyTo(request.message);
  Spread(*assignment, reply,
         StartTask(request.message.assign(), std::move(request.attachments), **assignment,
                   std::move(prepare), reply.printer()));
  return absl::OkStatus();
}

absl::StatusOr<std::shared_ptr<Assignment>> Worker::Arrange(const ToWorker& request) {
  const v1::Assign& assign = request.message.assign();
  const std::shared_ptr<Assignment> before = Find(request.message.job_id()).value_or(nullptr);
  auto assignment = std::make_shared<Assignment>();
  for (const int shard : assign.keep()) {
    if (before == nullptr || !before->shards.contains(shard))
      return Confused("no such shard to keep");
    assignment->shards[shard];
  }
  ELIGO_ASSIGN_OR_RETURN(assignment->layout, Layout::Of(assign.spec(), assign.blueprint()));
  *assignment->job.mutable_spec() = assign.spec();
  *assignment->job.mutable_blueprint() = assign.blueprint();
  for (const int shard : assign.start()) assignment->shards[shard];
  const int count = static_cast<int>(assignment->shards.size());
  const size_t each = KeepsReplay(assign.blueprint()) ? 2 : 1;
  if (count == 0 || assign.slots() < 1 ||
      request.attachments.size() != each * assign.start_size() + FilesOf(assign).size()) {
    return Confused("an assignment is incomplete");
  }

  int64_t available = options_.memory_bytes;
  for (const auto& [job_id, other] : jobs_) available -= other == before ? 0 : other->memory_bytes;
  const Footprint footprint = Footprint::Of(assign.spec(), assign.blueprint(), assignment->layout);
  ELIGO_RETURN_IF_ERROR(CheckMemory(footprint, count, available));
  assignment->memory_bytes = footprint.OnWorker(count);

  const int slots = std::min({assign.slots(), count, options_.slots});
  assignment->slots = std::vector<Assignment::Slot>(slots);
  try {
    for (Assignment::Slot& slot : assignment->slots) slot.lane = executor_.OpenLane();
  } catch (const std::system_error& error) {
    return absl::ResourceExhaustedError(absl::StrCat("it cannot start a thread: ", error.what()));
  }
  for (int position = 0; auto& [shard, held] : assignment->shards) {
    held.slot = position++ * slots / count;
  }
  // Last, so that a refusal never leaves this thread to destroy them.
  for (const int shard : assign.keep()) {
    assignment->shards[shard].shard = before->shards[shard].shard;
    assignment->prepared = before->prepared;
  }
  return assignment;
}

absl::Status Worker::FormGroup(const ToWorker& request) {
  ELIGO_ASSIGN_OR_RETURN(const auto assignment, Find(request.message.job_id()));
  if (options_.collective == nullptr) return Confused("it cannot be in a group");
  assignment->slots.front().lane->Post([reply = ReplyTo(request.message), message = request.message,
                                        assignment, collective = options_.collective] {
    reply.Send(message.has_open_group()
                   ? OpenGroup(*collective)
                   : JoinGroup(*collective, message.join_group(), *assignment));
  });
  return absl::OkStatus();
}

absl::Status Worker::Round(ToWorker& request) {
  const v1::Round& round = request.message.round();
  ELIGO_ASSIGN_OR_RETURN(const auto assignment, Find(request.message.job_id()));
  const auto held = [&](int shard) { return assignment->shards.contains(shard); };
  if (round.shards().empty() || !std::ranges::all_of(round.shards(), held)) {
    return Confused("no such shard to run");
  }
  Snapshot snapshot = {
      .steps = round.steps(), .update = {round.epoch(), round.minibatch()}, .stage = round.stage()};
  ELIGO_ASSIGN_OR_RETURN(snapshot.weights,
                         assignment->layout.ReadWeights(std::exchange(request.attachments, {})));
  const auto timed = [clock = options_.clock, start = options_.clock()](ToCoordinator answer) {
    answer.message.mutable_gradients()->set_seconds(absl::ToDoubleSeconds(clock() - start));
    return answer;
  };
  Spread(assignment, ReplyTo(request.message),
         GradientTask({round.shards().begin(), round.shards().end()}, std::move(snapshot),
                      *assignment, timed));
  return absl::OkStatus();
}

absl::Status Worker::Train(ToWorker& request) {
  ELIGO_ASSIGN_OR_RETURN(const auto assignment, Find(request.message.job_id()));
  const auto progress = std::make_shared<v1::Trained>();
  const int most_points = options_.answers_at_each_point ? 1 : kMostTrainedPoints;
  Reply reply = ReplyTo(request.message);
  reply.describe_failure = [progress, &learner = assignment->learner](v1::Failure& failure) {
    if (!learner) return;
    *failure.mutable_trained() = *progress;
    *failure.mutable_trained()->mutable_state()->mutable_tally() = learner->tally();
  };
  Spread(assignment, std::move(reply),
         TrainTask(std::move(*request.message.mutable_train()), std::move(request.attachments),
                   *assignment, options_.clock, most_points, progress));
  return absl::OkStatus();
}

absl::Status Worker::Evaluate(const ToWorker& request) {
  ELIGO_ASSIGN_OR_RETURN(const auto assignment, Find(request.message.job_id()));
  const v1::Tally& tally = request.message.evaluate().tally();
  const v1::CheckpointHeader& job = assignment->job;
  const EvaluationPlan plan = PlanEvaluation(job.spec(), job.blueprint().task(), tally);
  Snapshot snapshot = {.steps = tally.steps()};
  ELIGO_ASSIGN_OR_RETURN(snapshot.weights, assignment->layout.ReadWeights(request.attachments));
  assignment->DropEvaluation();
  const auto dropped = assignment->evaluation_dropped = std::make_shared<std::atomic<bool>>(false);
  const auto evaluate = [snapshot, plan, dropped, &held = *assignment]() -> absl::StatusOr<Sequel> {
    if (held.prepared == nullptr) return Confused("the job has not started here");
    PhaseClock::Enter(Phase::kForward);
    ToCoordinator answer;
    ELIGO_ASSIGN_OR_RETURN(*answer.message.mutable_evaluated()->mutable_evaluation(),
                           held.prepared->Evaluate(snapshot, plan, *dropped));
    return answer;
  };
  Spread(assignment, ReplyTo(request.message), CallTask(*assignment, evaluate));
  return absl::OkStatus();
}

absl::Status Worker::Save(const ToWorker& request) {
  ELIGO_ASSIGN_OR_RETURN(const auto assignment, Find(request.message.job_id()));
  assignment->DropEvaluation();
  Spread(assignment, ReplyTo(request.message),
         SaveTask(ShardsOf(*assignment), request.message.save()));
  return absl::OkStatus();
}

void Worker::Release(const std::string& job_id) {
  if (auto preparation = preparations_.extract(job_id)) {
    preparation.mapped()->dropped = true;
    executor_.OpenLane()->Post([last = std::move(preparation.mapped())] {});
  }
  auto held = jobs_.extract(job_id);
  if (held.empty()) return;
  held.mapped()->dropped = true;
  held.mapped()->DropEvaluation();
  // Environments may take their time to close, and freeing a GPU's memory waits for other jobs'
  // kernels. Neither must hold up other jobs' messages.
  const std::shared_ptr<Lane> lane = held.mapped()->slots.front().lane;
  lane->Post([assignment = std::move(held.mapped())] {});
}

absl::StatusOr<std::shared_ptr<Assignment>> Worker::Find(const std::string& job_id) const {
  const auto found = jobs_.find(job_id);
  if (found == jobs_.end()) return Confused("it does not hold the job");
  return found->second;
}

void Worker::Spread(const std::shared_ptr<Assignment>& assignment, Reply reply,
                    std::unique_ptr<ShardTask> task) {
  const auto spreading = std::make_shared<Spreading>(assignment, std::move(task), std::move(reply));
  const std::vector<int>& shards = spreading->shards();
  const auto home = [&](size_t position) { return assignment->shards.at(shards[position]).slot; };
  for (size_t begin = 0, end = 0; begin < shards.size(); begin = end) {
    while (end < shards.size() && home(end) == home(begin)) ++end;
    Assignment::Slot* slot = &assignment->slots[home(begin)];
    // An asynchronous round does not wait behind another while one of the job's slots is idle.
    if (slot->tasks > 0) {
      slot = &*std::ranges::min_element(
          assignment->slots, {}, [](const Assignment::Slot& each) { return each.tasks.load(); });
    }
    ++slot->tasks;
    slot->lane->Post([spreading, slot, begin, end] { spreading->Run(*slot, begin, end); });
  }
}

}  // namespace eligo
