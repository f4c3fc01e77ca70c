#include "server/queue/membership.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/base/text.h"
#include "server/queue/claim.h"

namespace eligo {
namespace {

constexpr int kMaxSlots = 4096;
constexpr int64_t kMaxMemoryBytes = int64_t{1} << 49;  // So that sums do not overflow.
constexpr int kHeartbeatsPerTimeout = 5;

std::string Label(std::string_view text) {
  return absl::StrReplaceAll(Printable(text, 128), {{"\n", " "}});
}

}  // namespace

bool Membership::Hear(WorkerId worker, absl::Time now) {
  const auto found = last_heard_.find(worker);
  if (found == last_heard_.end()) return false;
  found->second = now;
  return true;
}

void Membership::Greet(WorkerId id, const v1::Hello& hello, EventContext& context) {
  std::string objection;
  if (hello.protocol_version() < 1) {
    objection = "a worker must begin with a hello that has its protocol version";
  } else if (hello.protocol_version() != kProtocolVersion) {
    objection = absl::StrCat("the worker speaks protocol ", hello.protocol_version(),
                             ", and the server speaks protocol ", kProtocolVersion,
                             "; run the same release of eligo on both");
  } else if (hello.slots() < 1 || hello.slots() > kMaxSlots) {
    objection = absl::StrCat("a worker must have 1 to ", kMaxSlots, " threads");
  }
  if (!objection.empty()) {
    context.effects.emplace_back(effect::Log{absl::StrCat("turned a worker away: ", objection)});
    Dismiss(id, objection, /*permanent=*/true, context);
    return Forget(id);
  }

  v1::Worker& worker = roster_[id];
  worker.set_worker_id(id);
  worker.set_name(Label(hello.name()));
  worker.mutable_platform()->set_build(Label(hello.platform().build()));
  worker.mutable_platform()->set_device(Label(hello.platform().device()));
  worker.mutable_platform()->set_instruction_set(Label(hello.platform().instruction_set()));
  worker.mutable_platform()->set_libraries(Label(hello.platform().libraries()));
  worker.set_protocol_version(hello.protocol_version());
  worker.set_slots(hello.slots());
  worker.set_memory_bytes(std::clamp<int64_t>(hello.memory_bytes(), 0, kMaxMemoryBytes));
  worker.set_nccl(hello.nccl());
  worker.set_tls(hello.tls());

  ToWorker envelope;
  v1::Welcome& welcome = *envelope.message.mutable_welcome();
  welcome.set_worker_id(id);
  welcome.set_heartbeat_seconds(
      absl::ToDoubleSeconds(context.settings.worker_timeout / kHeartbeatsPerTimeout));
  context.Send(id, "", std::move(envelope));
  context.effects.emplace_back(
      effect::Log{absl::StrCat("worker ", worker.name(), " joined with ",
                               Plural(worker.slots(), "slot"), ": ", Describe(worker.platform()))});
  context.reschedule = true;
}

void Membership::Dismiss(WorkerId worker, std::string_view reason, bool permanent,
                         EventContext& context) {
  ToWorker envelope;
  envelope.message.mutable_dismiss()->set_reason(reason);
  envelope.message.mutable_dismiss()->set_permanent(permanent);
  context.Send(worker, "", std::move(envelope));
}

void Membership::Forget(WorkerId worker) {
  roster_.erase(worker);
  last_heard_.erase(worker);
}

std::vector<WorkerId> Membership::Silent(const EventContext& context) {
  const absl::Duration timeout = context.settings.worker_timeout;
  // If the coordinator itself stood still, the silence says nothing about the workers.
  const bool stalled = context.now - std::exchange(last_tick_, context.now) > timeout / 2;
  std::vector<WorkerId> silent;
  for (auto& [worker, heard] : last_heard_) {
    if (stalled) heard = context.now;
    if (context.now - heard > timeout) silent.push_back(worker);
  }
  return silent;
}

}  // namespace eligo
