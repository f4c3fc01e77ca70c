#include "server/queue/claim.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace eligo {

int SlotCount(const Placement& placement) {
  int count = 0;
  for (const auto& [worker, share] : placement) count += share.slots;
  return count;
}

bool SamePlatform(const v1::Platform& a, const v1::Platform& b) {
  return a.build() == b.build() && a.device() == b.device() &&
         a.instruction_set() == b.instruction_set() && a.libraries() == b.libraries();
}

std::string Describe(const v1::Platform& platform) {
  return absl::StrCat(platform.build(), " on ", platform.device(), " with ",
                      platform.instruction_set(), platform.libraries().empty() ? "" : " and ",
                      platform.libraries());
}

std::optional<std::string> Claim::Objection(const v1::Worker& worker) const {
  if (obstacle) return obstacle;
  if (worker.draining()) return "it is leaving";
  const std::string& device = worker.platform().device();
  if (needs.device != v1::DEVICE_ANY) {
    const std::string_view wanted = needs.device == v1::DEVICE_CUDA ? "cuda" : "cpu";
    if (device != wanted) {
      return absl::StrCat("execution.device is ", wanted, ", and its device is ", device);
    }
  }
  if (needs.nccl && !worker.nccl()) return "execution.aggregation is nccl, and it has no GPU";
  if (needs.reproducible && platform && !SamePlatform(*platform, worker.platform())) {
    return absl::StrCat("execution.reproducible needs eligo ", Describe(*platform), ", and it is ",
                        Describe(worker.platform()), kStrandedAdvice);
  }
  const auto refusal = refusals.find(worker.worker_id());
  if (refusal != refusals.end()) return refusal->second;
  return std::nullopt;
}

int Claim::ShardsIn(int64_t bytes) const {
  if (!footprint) return bytes < 0 ? 0 : needs.shards;
  return static_cast<int>(std::min<int64_t>(footprint->ShardsIn(bytes), needs.shards));
}

bool Claim::Fits(const Roster& workers) const {
  int shards = 0;
  for (const auto& [id, worker] : workers) {
    if (!Objection(worker)) shards += ShardsIn(worker.memory_bytes());
  }
  return shards >= needs.shards;
}

std::string Claim::WaitingReason(const Roster& workers, bool room_is_held) const {
  if (obstacle) return *obstacle;
  if (workers.empty()) return "no worker is connected";
  if (Fits(workers)) {
    return holds_room ? "older jobs hold memory that it needs, and what they free is kept for it"
           : room_is_held ? "an older job waits for memory, and comes first"
                          : "other jobs hold every slot that it could use";
  }
  std::string example;
  int64_t usable = 0;  // Whole shards count, with what the job needs beside them once.
  bool any = false;
  for (const auto& [id, worker] : workers) {
    if (const std::optional<std::string> objection = Objection(worker)) {
      example = absl::StrCat("; ", worker.name(), ": ", *objection);
    } else {
      usable =
          any ? usable + footprint->shard * ShardsIn(worker.memory_bytes()) : worker.memory_bytes();
      any = true;
    }
  }
  if (!any) return absl::StrCat("no connected worker can run it", example);
  return absl::StrCat("the workers cannot hold it: ",
                      footprint->Shortfall(needs.shards, footprint->OnWorker(needs.shards), usable),
                      example);
}

}  // namespace eligo
