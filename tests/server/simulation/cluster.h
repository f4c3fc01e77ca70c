// The production Coordinator and Worker, with simulated threads, connections and disk.
#pragma once

#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/coordinator/coordinator.h"
#include "tests/server/simulation/memory_store.h"
#include "tests/server/simulation/timeline.h"
#include "worker/worker.h"

namespace eligo::simulation {

// Entries of the toy job's ledger: enough for one shard of an asynchronous job to make every
// rollout.
inline constexpr int kLedgerSize = 640;

// A resolved job under which each rollout that is applied adds 1 to its entry of the ledger. It has
// one step a rollout, and `updates` times `shards` rollouts.
v1::JobSpec ToyJob(int shards, int updates, int max_staleness = 0);

// The same for the toy's algorithm with epochs, of kToySamples steps a rollout. Each epoch adds 1
// to each sample's entry.
inline constexpr int kToySamples = 5;
v1::JobSpec EpochsJob(int shards, int rollouts, int epochs, int minibatches);

// The job, with that much memory for each shard.
v1::JobSpec Taking(int64_t bytes, v1::JobSpec job);

// What a toy job takes of a worker's memory, with that many of its shards.
int64_t BytesOnWorker(const v1::JobSpec& job, int shards);

// A job of this name is never prepared, and its thread never comes back.
inline constexpr std::string_view kHangs = "hangs";

// Chances, for each message and for each use of the disk.
struct Weather {
  double long_delay = 0;
  double duplicate = 0;
  double disk_failure = 0;  // Half of the writes that fail have reached the disk all the same.
  double slow_preparation = 0;
  bool disk_full = false;  // Every write fails.
};

class Cluster;
class Machine;

// One stream. Messages keep their order, but a duplicate may come at any later time.
struct Connection {
  WorkerId id;
  Machine* machine;
  absl::Time last_up;  // When the latest message of each direction arrives.
  absl::Time last_down;
  bool open = true;  // As the server sees it.
};

// A worker's process. Once it has ended, it stays so.
class Machine final : public Executor {
 public:
  Machine(Cluster& cluster, WorkerOptions options);

  std::shared_ptr<Lane> OpenLane() override;

  // If it dies `silently`, nothing closes its connection.
  void Crash(bool silently = false);
  void Freeze(absl::Duration time);
  void Leave();
  // Closes its connection, and dials again.
  void HangUp();

  bool alive() const { return alive_; }
  const std::string& name() const { return options_.name; }
  const WorkerOptions& options() const { return options_; }

  absl::Duration task_time = absl::Milliseconds(10);  // On average.
  std::function<void(ToCoordinator&)> tamper;  // With its hello and each answer, on its way out.

 private:
  friend class Cluster;
  class SimulatedLane;
  using Tasks = std::list<Lane::Task>;

  // Now, or when it thaws, or never.
  void Do(Timeline::Action action);
  void RunNextTask(Tasks& lane);
  void Dial();
  void Beat(const std::shared_ptr<Connection>& connection, absl::Duration period);
  void Receive(const std::shared_ptr<Connection>& connection, std::optional<ToWorker> envelope);

  Cluster& cluster_;
  Timeline& timeline_;
  const WorkerOptions options_;
  std::deque<Tasks> lanes_;
  absl::Duration stall_;        // Of the task that is being posted.
  std::set<uint64_t> assigns_;  // The requests of this connection.
  std::shared_ptr<Connection> connection_;
  std::optional<Worker> worker_;
  bool alive_ = true;
  bool leaving_ = false;
  bool frozen_ = false;
  std::vector<Timeline::Action> backlog_;
};

class Cluster {
 public:
  // A worker is dead after one second. The server is not started yet.
  explicit Cluster(Timeline& timeline);

  void StartServer();
  // Of the writes that are under way, those that have not happened never will.
  void CrashServer();
  bool serving() const { return coordinator_.has_value(); }
  const Coordinator& coordinator() const { return *coordinator_; }
  void Post(Event event);

  // Whatever `options` leaves out is that of a CPU worker with the toy job.
  Machine& AddWorker(int slots, WorkerOptions options = {},
                     std::function<void(ToCoordinator&)> tamper = {});
  std::vector<Machine*> LiveWorkers() const;

  // As a client, which needs the server. Returns the job's id.
  std::string Submit(const v1::JobSpec& spec, const std::string& owner = "", int priority = 0);
  // Returns whether the server took the desired state.
  bool SetDesiredState(const std::string& job_id, DesiredState desired);
  v1::Job Status(const std::string& job_id) const;

  CoordinatorSettings settings;  // Read when the server starts.
  Weather weather;
  MemoryStore store;
  std::map<std::string, int64_t> counts;  // How often each fault has struck.
  bool overbooked = false;                // A worker was assigned more than its memory holds.

 private:
  friend class Machine;

  // How a job's last round was.
  struct Rounds {
    bool on_worker;
    int workers;
    int connected;
    int life;
  };

  void Tick(int life);
  void CarryOut(effect::Send& send);
  void CarryOut(effect::LoadJob& load);
  void CarryOut(effect::WriteCheckpoint& write);
  void CarryOut(effect::Record& record);
  void CarryOut(effect::Compute& compute);
  void CarryOut(effect::Log& log) const { timeline_.Note(log.text); }
  void CarryOut(effect::Learned& learned);
  void CountRound(const v1::CoordinatorMessage& message);
  template <typename Answer, typename Work>
  void UseDisk(const std::string& job_id, Work work);

  std::shared_ptr<Connection> Accept(Machine& machine);
  // No envelope is the end of the stream.
  void SendUp(const std::shared_ptr<Connection>& connection, std::optional<ToCoordinator> envelope);
  void SendDown(const std::shared_ptr<Connection>& connection, std::optional<ToWorker> envelope);
  template <typename Deliver>
  void Carry(absl::Time& last_arrival, bool may_repeat, Deliver deliver);
  void Close(const std::shared_ptr<Connection>& connection);
  bool Strikes(double chance, const char* fault);

  Timeline& timeline_;
  std::optional<Coordinator> coordinator_;
  int life_ = 0;  // Counts the server's crashes.
  WorkerId last_worker_ = 0;
  std::map<WorkerId, std::shared_ptr<Connection>> connections_;
  std::map<std::string, absl::Time> disk_free_;  // By job.
  std::map<std::string, Rounds> rounds_;
  std::vector<std::unique_ptr<Machine>> machines_;
};

}  // namespace eligo::simulation
