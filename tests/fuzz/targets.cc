#include "tests/fuzz/targets.h"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/util/delimited_message_util.h>
#include <google/protobuf/util/message_differencer.h>
#include <unistd.h>

#include <deque>
#include <nlohmann/json.hpp>
#include <sstream>

#include "absl/crc/crc32c.h"
#include "absl/log/absl_check.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "core/base/files.h"
#include "core/formats/safetensors.h"
#include "core/formats/shard_state.h"
#include "core/job/earlier_defaults.h"
#include "core/job/job_file.h"
#include "core/job/variation.h"
#include "core/protocol/chunks.h"
#include "eligo/v1/worker_service.pb.h"
#include "server/access/users.h"
#include "server/coordinator/coordinator.h"
#include "server/store/checkpoint_file.h"
#include "tests/fuzz/game_target.h"
#include "tests/server/simulation/memory_store.h"
#include "tests/support/queue_executor.h"
#include "tests/support/toy_job.h"
#include "worker/algorithms/sac/replay_buffer.h"
#include "worker/worker.h"

namespace eligo::fuzz {
namespace {

namespace fs = std::filesystem;
using Inputs = std::vector<std::string>;

constexpr size_t kBudget = size_t{1} << 20;
constexpr std::string_view kOverride = "\n--set ";

// A job file, and after it any overrides.
bool ReadJob(std::string_view input) {
  const std::vector<std::string> parts = absl::StrSplit(input, kOverride);
  const auto job = ParseJob(parts[0], "job.yaml", std::span(parts).subspan(1));
  if (!job.ok()) return false;
  const auto again = ParseJob(FormatJob(*job), "again.yaml");
  ABSL_CHECK_OK(again.status());
  ABSL_CHECK(google::protobuf::util::MessageDifferencer::Equals(*job, *again)) << FormatJob(*job);
  return true;
}

Inputs JobSeeds() {
  Inputs seeds = {
      R"({"env": {"builtin": "Maze", "options": {"a": [1, 2.0, "3", null]}}, "stop": {"steps": 1e3}})",
      "---\nenv: &a {builtin: x, options: {<<: &b {c: 1}, d: *b}}\r\nstop:\n  steps: 1_000\n"
      "--set model.mlp.hidden=[8, 8]\n--set optimizer.learning_rate={start: 1, end: 0}"};
  for (const fs::directory_entry& entry : fs::directory_iterator("examples")) {
    if (entry.path().extension() == ".yaml") seeds.push_back(ReadFile(entry.path()).value());
  }
  return seeds;
}

// The defaults that a sweep has on record.
bool ReadDefaults(std::string_view input) {
  const absl::StatusOr<DefaultsRecord> record = DefaultsRecord::Parse(input);
  if (!record.ok()) return false;
  v1::JobSpec job;
  record->Fill(job);
  return !record->Text().empty();
}

Inputs DefaultsSeeds() {
  DefaultsRecord record;
  record.Add({}, ParseJob("{env: {builtin: Maze}, stop: {steps: 1}}", "job.yaml").value());
  return {record.Text()};
}

// A `--vary`, whose values then go into a job.
bool ReadVariation(std::string_view input) {
  const absl::StatusOr<Variation> variation = ParseVariation(input);
  if (!variation.ok()) return false;
  for (const Variation::Value& value : variation->values) {
    ABSL_CHECK(nlohmann::json::accept(value.json)) << value.json;
    const std::string assignment = variation->field + "=" + value.text;
    ParseJob("{env: {builtin: Maze}, stop: {steps: 1}}", "job.yaml", {&assignment, 1})
        .IgnoreError();
  }
  return true;
}

Inputs VariationSeeds() {
  return {"ppo.gamma=[0.9, 1e-1]", "model.mlp.hidden=[[8, 8], []]", R"(name=[a, "b, c", null])",
          R"(env.options.a=[{b: &x '1', c: *x}, true, .inf])"};
}

bool ReadUsers(std::string_view input) {
  const absl::StatusOr<UsersByToken> users = ParseUsers(input, "users.yaml");
  // A message shows what a file holds only in quotes.
  ABSL_CHECK(!absl::StrContains(users.status().message(), '"')) << users.status();
  for (const auto& [token, user] : users.value_or(UsersByToken())) {
    ABSL_CHECK(!token.empty() && !user.name.empty() && !absl::StrContains(user.name, '/'));
  }
  return users.ok();
}

Inputs UsersSeeds() {
  return {
      "users:\n  - {name: a, token: '1', max_priority: 5}\n  - name: admin\n    token: b\n    "
      "admin: yes"};
}

// A coordinator with one job and one worker, whose messages the caller makes.
class Conversation {
 public:
  // Mode 0 is synchronous, 1 asynchronous, and 2 has epochs and a replay.
  explicit Conversation(int mode) {
    const std::string text = R"({env: {builtin: Toy}, rollout: {shards: 2, envs_per_shard: 1,
                                 steps: 1}, stop: {steps: 6}, checkpoint: {every_updates: 2},
                                 actor_critic: {}})";
    simulation::MemoryStore::Run& run = store_.runs["job"];
    const std::vector<std::string> changes[] = {
        {},
        {"execution.max_staleness=1"},
        {"env.options={epochs: 2, minibatches: 2, limit: 0.0, replays: 1}", "rollout.steps=3"}};
    run.spec = ParseJob(text, "toy", changes[mode]).value();
    run.job.set_job_id("job");
    Post(event::JobAdded{run.job, Needs::Of(run.spec)});
    Post(event::WorkerConnected{1});
  }

  void Say(ToCoordinator envelope) { Post(event::WorkerSaid{1, std::move(envelope)}); }
  const simulation::MemoryStore::Run& run() const { return store_.runs.at("job"); }

  std::deque<ToWorker> sent;

 private:
  void Post(Event first) {
    for (events_.push_back(std::move(first)); !events_.empty(); events_.pop_front()) {
      for (Effect& effect : coordinator_.Handle(std::move(events_.front()), absl::UnixEpoch())) {
        std::visit([this](auto& what) { CarryOut(what); }, effect);
      }
    }
  }
  void CarryOut(effect::Send& send) { sent.push_back(std::move(send.envelope)); }
  void CarryOut(effect::LoadJob& load) {
    events_.emplace_back(event::JobLoaded{load.job_id, store_.Load(load.job_id)});
  }
  void CarryOut(effect::WriteCheckpoint& write) {
    events_.emplace_back(event::CheckpointWritten{
        write.job_id, store_.WriteCheckpoint(write.job_id, write.checkpoint)});
  }
  void CarryOut(effect::Record& record) {
    events_.emplace_back(
        event::Recorded{record.job.job_id(), store_.Record(record.job, record.events)});
  }
  void CarryOut(effect::Compute& compute) {
    compute.work();
    events_.emplace_back(event::Computed{compute.job_id, compute.request});
  }
  void CarryOut(effect::Log& /*log*/) {}
  void CarryOut(effect::Learned& /*learned*/) {}

  Coordinator coordinator_{{.memory_bytes = kBudget}};
  simulation::MemoryStore store_;
  std::deque<Event> events_;
};

// Frames, each after its size.
std::string ToStream(ToCoordinator envelope) {
  std::ostringstream stream;
  WriteFrames<v1::WorkRequest>(std::move(envelope), [&](const v1::WorkRequest& frame) {
    return google::protobuf::util::SerializeDelimitedToOstream(frame, &stream);
  });
  return stream.str();
}

// Returns the envelopes that come before the stream's end or its first fault.
std::vector<ToCoordinator> FromStream(std::string_view bytes) {
  google::protobuf::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                bytes.size());
  const auto read = [&](v1::WorkRequest& frame) {
    frame.Clear();
    return google::protobuf::util::ParseDelimitedFromCodedStream(&frame, &stream, nullptr);
  };
  ByteBudget budget(kBudget);
  std::vector<ToCoordinator> envelopes;
  while (true) {
    auto envelope = ReadFrames<v1::WorkRequest, v1::WorkerMessage>(budget, read);
    if (!envelope.ok() || !envelope->has_value()) break;
    envelopes.push_back(**std::move(envelope));
  }
  ABSL_CHECK(budget.TryTake(kBudget)) << "some of the budget was not returned";
  return envelopes;
}

// Lets a real worker train the job, and returns what it said.
std::string Train(Conversation& conversation) {
  std::string said;
  const auto say = [&](ToCoordinator envelope) {
    said += ToStream(envelope);
    conversation.Say(std::move(envelope));
  };
  QueueExecutor executor;
  Worker worker({.slots = 2, .memory_bytes = kBudget, .prepare = ToyPreparer(4)}, executor, say);
  say(worker.Hello());
  for (; !conversation.sent.empty(); conversation.sent.pop_front()) {
    worker.Receive(conversation.sent.front());
    executor.RunAll();
  }
  return said;
}

Checkpoint TrainedCheckpoint() {
  Conversation conversation(0);
  Train(conversation);
  return conversation.run().newest();
}

template <typename Write>
std::string BytesOfFile(Write write) {
  const fs::path path = fs::temp_directory_path() / absl::StrCat("eligo-fuzz-", getpid());
  ABSL_CHECK_OK(write(path));
  std::string bytes = ReadFile(path).value();
  fs::remove(path);
  return bytes;
}

bool ReadSafetensors(std::string_view input) {
  static const Checkpoint kModel = TrainedCheckpoint();
  const absl::StatusOr<Safetensors> file = ParseSafetensors(input);
  if (!file.ok()) return false;
  for (const auto& [name, tensor] : file->tensors) {
    ABSL_CHECK(tensor.bytes.begin() >= input.begin() && tensor.bytes.end() <= input.end());
  }
  const bool start =
      ParseInitialWeights(input, kModel.layout.parameters, kModel.weights.normalizer).ok();
  return ParsePolicy(input).ok() && start;
}

Inputs SafetensorsSeeds() {
  Checkpoint trained = TrainedCheckpoint();
  trained.header.mutable_spec()->mutable_execution()->set_precision(v1::PRECISION_FLOAT64);
  const Policy policy{trained.header.spec(), trained.header.blueprint().task(), trained.weights};
  return {BytesOfFile([&](const fs::path& path) { return WritePolicy(path, policy); })};
}

std::string ChecksumOf(std::string_view bytes) {
  const auto checksum = static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
  return {reinterpret_cast<const char*>(&checksum), sizeof(checksum)};
}

// A checkpoint without its checksum, which no fuzzer would guess.
bool ReadCheckpoint(std::string_view input) {
  const absl::StatusOr<Checkpoint> checkpoint =
      ParseCheckpoint(absl::StrCat(input, ChecksumOf(input)));
  if (!checkpoint.ok()) return false;
  Learner learner(checkpoint->header.spec(), *checkpoint, "");
  v1::Job job;
  learner.Describe(job);
  const int shards = checkpoint->header.spec().rollout().shards();
  Batch batch = {.sums = {{{0, shards}, TensorList::Zeros(checkpoint->layout.gradient)}},
                 .shards = shards,
                 .statistics = {checkpoint->weights.normalizer},
                 .version = job.updates()};
  return learner.Learn(std::move(batch), 1).ok();
}

std::string StoredCheckpoint() {
  return ReadFile("tests/system/stored/1/state/jobs/86e1607bd8e7/checkpoints/000000000007.ckpt")
      .value();
}

Inputs CheckpointSeeds() {
  Inputs seeds = {StoredCheckpoint(), BytesOfFile([](const fs::path& path) {
                    return WriteCheckpointFile(path, TrainedCheckpoint());
                  })};
  for (std::string& file : seeds) file.resize(file.size() - sizeof(uint32_t));
  return seeds;
}

// A shard's state, also without its checksum.
bool ReadShardState(std::string_view input) {
  const Buffer buffer = Buffer::CopyOf(absl::StrCat(ChecksumOf(input), input));
  return DecodeShardState(buffer).ok();
}

Inputs ShardStateSeeds() {
  const std::array<std::byte, 32> bytes{};
  const std::array sections = {
      SectionWriter::Copying(kEpisodesSection, bytes),
      SectionWriter::Copying(kTracesSection, std::span(bytes).first(4)),
      SectionWriter::Copying(kEnvironmentSection, std::span(bytes).first(3))};
  const Buffer state = EncodeShardState({.envs = 1, .value_bytes = 4}, 1, sections).value();
  const Buffer of_format_1 = ParseCheckpoint(StoredCheckpoint()).value().shards.front();
  return {std::string(state.bytes().substr(sizeof(uint32_t))),
          std::string(of_format_1.bytes().substr(sizeof(uint32_t)))};
}

bool ReadChunks(std::string_view input) {
  const std::vector<ToCoordinator> envelopes = FromStream(input);
  for (const ToCoordinator& envelope : envelopes) {
    ABSL_CHECK(FromStream(ToStream(envelope)).at(0).attachments == envelope.attachments);
  }
  return !envelopes.empty();
}

Inputs ChunkSeeds() {
  std::ostringstream stream;
  v1::WorkRequest frame;
  frame.mutable_message()->mutable_saved();
  for (const int size : {5, 0, 4}) frame.mutable_chunk()->add_sizes(size);
  for (const char* data : {"abc", "def", "ghi"}) {
    frame.mutable_chunk()->set_data(data);
    google::protobuf::util::SerializeDelimitedToOstream(frame, &stream);
    frame.Clear();
  }
  return {stream.str()};
}

// All that a worker says to a coordinator, after a byte that chooses the job's mode.
bool ReadWorker(std::string_view input) {
  if (input.empty()) return false;
  Conversation conversation(static_cast<unsigned char>(input[0]) % 3);
  for (ToCoordinator& envelope : FromStream(input.substr(1))) conversation.Say(std::move(envelope));
  return conversation.run().job.state() == v1::JOB_STATE_SUCCEEDED;
}

Inputs WorkerSeeds() {
  Inputs seeds;
  for (const char mode : {0, 1, 2}) {
    Conversation conversation(mode);
    seeds.push_back(mode + Train(conversation));
  }
  return seeds;
}

// A SAC shard's replay: its three places, and then its frames.
v1::Task ReplayedTask() {
  v1::Task task;
  task.add_observation_shape(2);
  task.mutable_discrete()->add_sizes(3);
  return task;
}

bool ReadReplay(std::string_view input) {
  std::array<int64_t, 3> places = {};
  input.remove_prefix(input.copy(reinterpret_cast<char*>(places.data()), sizeof(places)));
  sac::ReplayBuffer replay(ReplayedTask(), /*history=*/2, /*envs=*/2, /*asked=*/30);
  if (!replay.RestorePlaces(places).ok() || !replay.RestoreFrames(input).ok()) return false;
  sac::Replayed replayed(Widths(ReplayedTask()), 8);
  RandomStream random(0, Purpose::kReplay, 0, 0);
  if (!replay.Draw(random, replayed).ok()) return false;
  for (const int32_t choice : replayed.choices) ABSL_CHECK(choice >= 0 && choice < 3);
  return true;
}

Inputs ReplaySeeds() {
  sac::ReplayBuffer replay(ReplayedTask(), /*history=*/2, /*envs=*/2, /*asked=*/30);
  const float observation[] = {1, 2};
  const int32_t choice[] = {2};
  for (int step = 0; step < 40; ++step) {
    ABSL_CHECK_OK(replay.Add(
        step % 2,
        {observation, {}, {1, {}, choice}, static_cast<Ending>(step % 7 % 3), observation, {}}));
  }
  const std::vector<int64_t> places = replay.Places();
  Spool spool;
  return {std::string(reinterpret_cast<const char*>(places.data()), sizeof(int64_t) * places.size())
              .append(replay.FramesAfter(0, spool).bytes.bytes())};
}

constexpr Target kTargets[] = {{"job", ReadJob, JobSeeds},
                               {"vary", ReadVariation, VariationSeeds},
                               {"defaults", ReadDefaults, DefaultsSeeds},
                               {"users", ReadUsers, UsersSeeds},
                               {"safetensors", ReadSafetensors, SafetensorsSeeds},
                               {"checkpoint", ReadCheckpoint, CheckpointSeeds},
                               {"shard", ReadShardState, ShardStateSeeds},
                               {"replay", ReadReplay, ReplaySeeds},
                               {"game", ReadGame, GameSeeds},
                               {"chunks", ReadChunks, ChunkSeeds},
                               {"worker", ReadWorker, WorkerSeeds}};

}  // namespace

std::span<const Target> Targets() { return kTargets; }

}  // namespace eligo::fuzz
