#include "tests/server/simulation/cluster.h"

#include <format>

#include "absl/strings/str_cat.h"
#include "core/job/job_file.h"
#include "core/protocol/footprint.h"
#include "core/protocol/job_status.h"
#include "tests/support/toy_job.h"

namespace eligo::simulation {
namespace {

constexpr absl::Duration kTick = absl::Milliseconds(100);
constexpr absl::Duration kRedial = absl::Milliseconds(200);

template <typename Message>
std::string Summary(const Message& message) {
  const auto* kind = Message::descriptor()->FindFieldByNumber(message.kind_case());
  return absl::StrCat(kind->name(), " ", message.request(), " ", message.job_id());
}

// Parsing would take a sixth of a seed's time.
v1::JobSpec Parsed(const std::string& text) {
  static std::map<std::string, v1::JobSpec> known;
  if (!known.contains(text)) known[text] = ParseJob(text, "toy").value();
  return known[text];
}

std::string JobText(std::string_view options, int shards, int steps, int rollouts,
                    int max_staleness) {
  // The direction is the mean over the update's steps.
  const int rate = max_staleness > 0 ? 1 : shards;
  return absl::StrCat("env: {builtin: Toy, options: {", options, "}}\nactor_critic: {}\n",
                      "optimizer: {kind: sgd, max_gradient_norm: 0, learning_rate: ", rate, "}\n",
                      "rollout: {envs_per_shard: 1, steps: ", steps, ", shards: ", shards, "}\n",
                      "stop: {steps: ", rollouts * steps * shards, "}\n",
                      "execution: {max_staleness: ", max_staleness, "}");
}

}  // namespace

v1::JobSpec ToyJob(int shards, int updates, int max_staleness) {
  return Parsed(JobText("", shards, 1, updates, max_staleness));
}

v1::JobSpec EpochsJob(int shards, int rollouts, int epochs, int minibatches) {
  const std::string options =
      absl::StrCat("limit: 0.1, epochs: ", epochs, ", minibatches: ", minibatches);
  return Parsed(JobText(options, shards, kToySamples, rollouts, 0));
}

v1::JobSpec Taking(int64_t bytes, v1::JobSpec job) {
  (*job.mutable_env()->mutable_options())["bytes"].set_integer(bytes);
  return job;
}

int64_t BytesOnWorker(const v1::JobSpec& job, int shards) {
  const v1::Blueprint blueprint = ToyPreparer(kLedgerSize)(job, {}, {}).value()->blueprint();
  return Footprint::Of(job, blueprint, Layout::Of(job, blueprint).value()).OnWorker(shards);
}

class Machine::SimulatedLane final : public Lane {
 public:
  explicit SimulatedLane(Machine& machine)
      : machine_(machine), tasks_(machine.lanes_.emplace_back()) {}

  void Post(Task task) override {
    tasks_.push_back(std::move(task));
    if (tasks_.size() == 1) machine_.RunNextTask(tasks_);
  }

 private:
  Machine& machine_;
  Tasks& tasks_;
};

Machine::Machine(Cluster& cluster, WorkerOptions options)
    : cluster_(cluster), timeline_(cluster.timeline_), options_(std::move(options)) {}

std::shared_ptr<Lane> Machine::OpenLane() { return std::make_shared<SimulatedLane>(*this); }

void Machine::Do(Timeline::Action action) {
  if (!alive_) return;
  frozen_ ? backlog_.push_back(std::move(action)) : action();
}

void Machine::RunNextTask(Tasks& lane) {
  timeline_.After(stall_ + task_time / 2 + timeline_.UpTo(task_time), [this, &lane] {
    Do([this, &lane] {
      lane.front()();
      lane.pop_front();
      if (!lane.empty()) RunNextTask(lane);
    });
  });
}

void Machine::Crash(bool silently) {
  if (connection_ && !silently) cluster_.SendUp(connection_, std::nullopt);
  alive_ = false;
  connection_.reset();
}

void Machine::Freeze(absl::Duration time) {
  if (std::exchange(frozen_, true)) return;
  timeline_.After(time, [this] {
    frozen_ = false;
    for (Timeline::Action& action : std::exchange(backlog_, {})) Do(std::move(action));
  });
}

void Machine::Leave() {
  leaving_ = true;
  Do([this] {
    ToCoordinator envelope;
    envelope.message.mutable_leave();
    connection_ ? cluster_.SendUp(connection_, envelope) : Crash();
  });
}

void Machine::HangUp() {
  Do([this] {
    if (!connection_) return;
    cluster_.SendUp(std::exchange(connection_, nullptr), std::nullopt);
    worker_.reset();
    leaving_ ? Crash() : timeline_.After(kRedial, [this] { Dial(); });
  });
}

void Machine::Dial() {
  Do([this] {
    if (!cluster_.serving()) return timeline_.After(kRedial, [this] { Dial(); });
    connection_ = cluster_.Accept(*this);
    assigns_.clear();
    worker_.emplace(options_, *this, [this, connection = connection_](ToCoordinator envelope) {
      cluster_.overbooked |= connection == connection_ && envelope.message.has_failure() &&
                             assigns_.contains(envelope.message.request());
      if (tamper) tamper(envelope);
      if (connection == connection_) cluster_.SendUp(connection, std::move(envelope));
    });
    ToCoordinator hello = worker_->Hello();
    if (tamper) tamper(hello);
    cluster_.SendUp(connection_, std::move(hello));
  });
}

void Machine::Beat(const std::shared_ptr<Connection>& connection, absl::Duration period) {
  Do([this, connection, period] {
    if (connection != connection_) return;
    ToCoordinator envelope;
    envelope.message.mutable_heartbeat();
    cluster_.SendUp(connection, std::move(envelope));
    timeline_.After(period, [this, connection, period] { Beat(connection, period); });
  });
}

void Machine::Receive(const std::shared_ptr<Connection>& connection,
                      std::optional<ToWorker> envelope) {
  Do([this, connection, envelope = std::move(envelope)]() mutable {
    if (connection != connection_) return;
    if (!envelope) return HangUp();
    const v1::CoordinatorMessage& message = envelope->message;
    if (message.has_dismiss()) return message.dismiss().permanent() ? Crash() : HangUp();
    if (message.has_welcome()) {
      return Beat(connection, absl::Seconds(message.welcome().heartbeat_seconds()));
    }
    if (message.has_assign()) assigns_.insert(message.request());
    if (message.prepare().spec().name() == kHangs) {
      ++cluster_.counts["hung preparation"];
      stall_ = absl::InfiniteDuration();
    } else if (message.has_prepare() &&
               cluster_.Strikes(cluster_.weather.slow_preparation, "slow preparation")) {
      stall_ = timeline_.UpTo(absl::Seconds(2));
    }
    worker_->Receive(*std::move(envelope));
    stall_ = {};
  });
}

Cluster::Cluster(Timeline& timeline)
    : settings{.worker_timeout = absl::Seconds(1),
               .cancel_grace = absl::Milliseconds(300),
               .retry_interval = kTick,
               .refusal_interval = absl::Seconds(2)},
      timeline_(timeline) {}

void Cluster::StartServer() {
  coordinator_.emplace(settings);
  for (const auto& [job_id, run] : store.runs) {
    if (!IsFinal(run.job.state())) Post(event::JobAdded{run.job, Needs::Of(run.spec), run.desired});
  }
  Tick(life_);
}

void Cluster::CrashServer() {
  coordinator_.reset();
  ++life_;
  while (!connections_.empty()) Close(std::shared_ptr(connections_.begin()->second));
}

void Cluster::Tick(int life) {
  if (life != life_) return;
  Post(event::Tick{});
  timeline_.After(kTick, [this, life] { Tick(life); });
}

void Cluster::Post(Event event) {
  for (Effect& effect : coordinator_->Handle(std::move(event), timeline_.now())) {
    std::visit([this](auto& what) { CarryOut(what); }, effect);
  }
}

void Cluster::CountRound(const v1::CoordinatorMessage& message) {
  if (!message.has_train() && !message.has_round()) return;
  const Rounds now = {message.has_train(), Status(message.job_id()).workers(),
                      static_cast<int>(connections_.size()), life_};
  const auto [last, first] = rounds_.try_emplace(message.job_id(), now);
  const Rounds before = std::exchange(last->second, now);
  if (now.on_worker != before.on_worker) {
    ++counts[now.on_worker ? "updates move to a worker" : "updates move to the coordinator"];
  }
  // Where neither the workers, nor their memory, nor other jobs explain it.
  if (now.workers != before.workers && now.connected == before.connected &&
      now.life == before.life && !settings.always_spread && coordinator_->unfinished_jobs() == 1) {
    ++counts[now.workers > before.workers ? "job spread for its speed"
                                          : "job drawn back to fewer workers"];
  }
}

void Cluster::CarryOut(effect::Learned& learned) {
  const v1::RolloutSpec& rollout = store.runs.at(learned.job_id).spec.rollout();
  if (learned.steps > int64_t{rollout.shards()} * rollout.envs_per_shard() * rollout.steps()) {
    ++counts["round of several rollouts"];
  }
}

void Cluster::CarryOut(effect::Send& send) {
  CountRound(send.envelope.message);
  const auto found = connections_.find(send.worker);
  if (found == connections_.end()) return;
  const std::shared_ptr<Connection> connection = found->second;
  const bool last = send.envelope.message.has_dismiss();
  SendDown(connection, std::move(send.envelope));
  if (last) Close(connection);
}

template <typename Answer, typename Work>
void Cluster::UseDisk(const std::string& job_id, Work work) {
  absl::Time& done = disk_free_[job_id];
  const bool slow = Strikes(weather.long_delay, "slow disk");
  done = std::max(done, timeline_.now()) + timeline_.UpTo(absl::Milliseconds(slow ? 500 : 20));
  timeline_.At(done, [this, job_id, life = life_, work = std::move(work)] {
    if (life != life_) return;
    const absl::Status failure = absl::UnavailableError("the disk is full");
    const bool full = weather.disk_full && !std::is_same_v<Answer, event::JobLoaded>;
    const bool fails =
        full ? Strikes(1, "write to a full disk") : Strikes(weather.disk_failure, "disk failure");
    if (fails && !full && timeline_.Chance(0.5)) work().IgnoreError();
    // The server may still crash before it hears how it went.
    timeline_.After(
        absl::Milliseconds(1),
        [this, life, answer = fails ? Answer{job_id, failure} : Answer{job_id, work()}] {
          if (life == life_) Post(answer);
        });
  });
}

void Cluster::CarryOut(effect::LoadJob& load) {
  UseDisk<event::JobLoaded>(load.job_id, [this, load] { return store.Load(load.job_id); });
}

void Cluster::CarryOut(effect::WriteCheckpoint& write) {
  const std::string job_id = write.job_id;
  UseDisk<event::CheckpointWritten>(job_id, [this, write = std::move(write)] {
    timeline_.Note(absl::StrCat("job ", write.job_id, ": checkpoint ",
                                write.checkpoint.header.tally().updates(), " is on disk"));
    return store.WriteCheckpoint(write.job_id, write.checkpoint);
  });
}

void Cluster::CarryOut(effect::Record& record) {
  const std::string job_id = record.job.job_id();
  UseDisk<event::Recorded>(job_id, [this, record = std::move(record)] {
    return store.Record(record.job, record.events);
  });
}

void Cluster::CarryOut(effect::Compute& compute) {
  ++counts["update on a thread"];
  const bool slow = Strikes(weather.long_delay, "slow update");
  timeline_.After(timeline_.UpTo(absl::Milliseconds(slow ? 400 : 5)),
                  [this, life = life_, compute = std::move(compute)] {
                    if (life != life_) return;
                    compute.work();
                    Post(event::Computed{compute.job_id, compute.request});
                  });
}

Machine& Cluster::AddWorker(int slots, WorkerOptions options,
                            std::function<void(ToCoordinator&)> tamper) {
  options.name = absl::StrCat("w", machines_.size() + 1);
  options.slots = slots;
  if (options.platform.device().empty()) options.platform.set_device("cpu");
  if (options.memory_bytes == 0) options.memory_bytes = 1 << 30;
  options.clock = [this] { return timeline_.now(); };
  if (!options.prepare) options.prepare = ToyPreparer(kLedgerSize);
  Machine& machine = *machines_.emplace_back(std::make_unique<Machine>(*this, std::move(options)));
  machine.tamper = std::move(tamper);
  machine.Dial();
  return machine;
}

std::vector<Machine*> Cluster::LiveWorkers() const {
  std::vector<Machine*> live;
  for (const auto& machine : machines_) {
    if (machine->alive() && !machine->leaving_) live.push_back(machine.get());
  }
  return live;
}

std::string Cluster::Submit(const v1::JobSpec& spec, const std::string& owner, int priority) {
  const std::string job_id = std::format("j{:05}", store.runs.size() + 1);
  MemoryStore::Run& run = store.runs[job_id];
  run.spec = spec;
  run.job.set_job_id(job_id);
  run.job.set_owner(owner);
  run.job.set_priority(priority);
  run.job.set_state(v1::JOB_STATE_QUEUED);
  Post(event::JobAdded{run.job, Needs::Of(spec)});
  return job_id;
}

bool Cluster::SetDesiredState(const std::string& job_id, DesiredState desired) {
  MemoryStore::Run& run = store.runs.at(job_id);
  if (IsFinal(run.job.state()) || run.desired == DesiredState::kCancel) return false;
  run.desired = desired;
  Post(event::DesiredStateChanged{job_id, desired});
  return true;
}

v1::Job Cluster::Status(const std::string& job_id) const {
  return coordinator_->Status(job_id).value_or(store.runs.at(job_id).job);
}

std::shared_ptr<Connection> Cluster::Accept(Machine& machine) {
  const WorkerId id = ++last_worker_;
  connections_[id] = std::make_shared<Connection>(id, &machine);
  Post(event::WorkerConnected{id});
  return connections_[id];
}

template <typename Deliver>
void Cluster::Carry(absl::Time& last_arrival, bool may_repeat, Deliver deliver) {
  const bool slow = Strikes(weather.long_delay, "late message");
  last_arrival =
      std::max(last_arrival, timeline_.now() + timeline_.UpTo(absl::Milliseconds(slow ? 400 : 2)));
  if (may_repeat && Strikes(weather.duplicate, "duplicate")) {
    const absl::Duration most = absl::Milliseconds(timeline_.Chance(0.5) ? 5 : 1000);
    timeline_.At(last_arrival + absl::Nanoseconds(1) + timeline_.UpTo(most), deliver);
  }
  timeline_.At(last_arrival, std::move(deliver));
}

void Cluster::SendUp(const std::shared_ptr<Connection>& connection,
                     std::optional<ToCoordinator> envelope) {
  const bool message = envelope.has_value();
  Carry(connection->last_up, message, [this, connection, envelope = std::move(envelope)]() mutable {
    if (!connection->open) return;
    if (!envelope) {
      Close(connection);
      return Post(event::WorkerLost{connection->id, "its connection closed"});
    }
    if (timeline_.printing() && !envelope->message.has_heartbeat()) {
      timeline_.Note(
          absl::StrCat("  from ", connection->machine->name(), ": ", Summary(envelope->message)));
    }
    Post(event::WorkerSaid{connection->id, *std::move(envelope)});
  });
}

void Cluster::SendDown(const std::shared_ptr<Connection>& connection,
                       std::optional<ToWorker> envelope) {
  const bool message = envelope.has_value();
  if (timeline_.printing() && message) {
    timeline_.Note(
        absl::StrCat("  to ", connection->machine->name(), ": ", Summary(envelope->message)));
  }
  Carry(connection->last_down, message, [connection, envelope = std::move(envelope)]() mutable {
    connection->machine->Receive(connection, std::move(envelope));
  });
}

void Cluster::Close(const std::shared_ptr<Connection>& connection) {
  connection->open = false;
  SendDown(connection, std::nullopt);
  connections_.erase(connection->id);
}

bool Cluster::Strikes(double chance, const char* fault) {
  if (!timeline_.Chance(chance)) return false;
  ++counts[fault];
  return true;
}

}  // namespace eligo::simulation
