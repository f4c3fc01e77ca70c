#include "server/queue/scheduler.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "absl/strings/str_cat.h"

namespace eligo {
namespace {

class Sharing {
 public:
  explicit Sharing(const Roster& workers) : workers_(workers) {
    for (const auto& [id, worker] : workers) {
      if (!worker.draining()) free_[id] = worker.slots();
    }
  }

  // Lets the job keep those of its slots that it may still have.
  void Hold(Claim& claim) {
    Placement held = std::exchange(claim.placement, {});
    claims_.push_back(&claim);
    for (const auto& [worker, slots] : held) {
      if (workers_.contains(worker) && Allows(claim, worker)) Move(claim, worker, slots);
    }
  }

  bool HasRoom() const {
    return std::ranges::any_of(free_, [](const auto& entry) { return entry.second > 0; }) ||
           std::ranges::any_of(claims_,
                               [](Claim* claim) { return SlotCount(claim->placement) > 1; });
  }

  void Admit(Claim& claim) {
    if (Grant(claim)) claims_.push_back(&claim);
  }

  // Gives the job one more slot: a free one, or else one of a job that has two more.
  bool Grant(Claim& claim) {
    const int mine = SlotCount(claim.placement);
    if (mine >= claim.needs.shards) return false;
    std::optional<WorkerId> best;
    std::tuple<bool, bool, int> best_rank;
    for (const auto& [worker, free] : free_) {
      if (free == 0 || !Allows(claim, worker)) continue;
      const std::tuple rank(Prefers(claim, worker), claim.placement.contains(worker), free);
      if (!best || rank > best_rank) std::tie(best, best_rank) = std::tie(worker, rank);
    }
    if (!best) best = TakeFromRichest(claim, mine);
    if (best) Move(claim, *best, 1);
    return best.has_value();
  }

  void Level() {
    std::set<std::pair<int, size_t>> hungry;  // By slots, then by age.
    for (size_t i = 0; i < claims_.size(); ++i) hungry.emplace(SlotCount(claims_[i]->placement), i);
    while (!hungry.empty()) {
      const size_t poorest = hungry.extract(hungry.begin()).value().second;
      if (Grant(*claims_[poorest])) hungry.emplace(SlotCount(claims_[poorest]->placement), poorest);
    }
  }

 private:
  bool Allows(const Claim& claim, WorkerId worker) const {
    if (claim.Objection(workers_.at(worker))) return false;
    return !claim.suspect || std::ranges::none_of(claims_, [&](const Claim* other) {
      return other != &claim && other->suspect && other->placement.contains(worker);
    });
  }

  bool Prefers(const Claim& claim, WorkerId worker) const {
    return claim.platform && SamePlatform(*claim.platform, workers_.at(worker).platform());
  }

  std::optional<WorkerId> TakeFromRichest(const Claim& claim, int mine) {
    Claim* victim = nullptr;
    WorkerId where = 0;
    std::tuple<bool, int, bool> best_rank;
    for (Claim* other : claims_) {
      const int theirs = SlotCount(other->placement);
      if (theirs < mine + 2) continue;
      for (const auto& [worker, slots] : other->placement) {
        const std::tuple rank(Prefers(claim, worker), theirs, claim.placement.contains(worker));
        if ((victim == nullptr || rank >= best_rank) && Allows(claim, worker)) {
          std::tie(victim, where, best_rank) = std::tie(other, worker, rank);
        }
      }
    }
    if (victim == nullptr) return std::nullopt;
    Move(*victim, where, -1);
    return where;
  }

  void Move(Claim& claim, WorkerId worker, int slots) {
    free_[worker] -= slots;
    claim.placement[worker] += slots;
    if (claim.placement[worker] == 0) claim.placement.erase(worker);
  }

  const Roster& workers_;
  std::map<WorkerId, int> free_;
  std::vector<Claim*> claims_;
};

}  // namespace

int SlotCount(const Placement& placement) {
  int count = 0;
  for (const auto& [worker, slots] : placement) count += slots;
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
  for (const auto& [feature, path] : needs.features) {
    if (std::ranges::binary_search(worker.features(), feature)) continue;
    return absl::StrCat("it is too old to know ", path, "; upgrade it");
  }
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
                        Describe(worker.platform()));
  }
  const auto refusal = refusals.find(worker.worker_id());
  if (refusal != refusals.end()) return refusal->second.reason;
  return std::nullopt;
}

std::string Claim::WaitingReason(const Roster& workers) const {
  if (obstacle) return *obstacle;
  if (workers.empty()) return "no worker is connected";
  const auto fits = [this](const auto& entry) { return !Objection(entry.second); };
  if (std::ranges::any_of(workers, fits)) return "other jobs hold every slot that it could use";
  const v1::Worker& example = workers.rbegin()->second;
  return absl::StrCat("no connected worker can run it; ", example.name(), ": ",
                      *Objection(example));
}

void ShareSlots(const Roster& workers, std::span<Claim* const> holders,
                absl::FunctionRef<Claim*()> next_waiting) {
  Sharing sharing(workers);
  for (Claim* claim : holders) sharing.Hold(*claim);
  for (Claim* claim : holders) {
    if (claim->placement.empty()) sharing.Grant(*claim);
  }
  while (sharing.HasRoom()) {
    Claim* claim = next_waiting();
    if (claim == nullptr) break;
    sharing.Admit(*claim);
  }
  sharing.Level();
}

std::vector<WorkerId> DealShards(int shards, const Placement& placement,
                                 std::span<const WorkerId> previous) {
  const int slots = SlotCount(placement);
  std::map<WorkerId, int> room;
  int slots_before = 0;
  for (const auto& [worker, count] : placement) {
    room[worker] = shards * (slots_before + count) / slots - shards * slots_before / slots;
    slots_before += count;
  }
  std::vector<WorkerId> owners(shards);
  std::vector<int> moving;
  for (int shard = 0; shard < shards; ++shard) {
    const auto owner = previous.empty() ? room.end() : room.find(previous[shard]);
    if (owner != room.end() && owner->second > 0) {
      owners[shard] = owner->first;
      --owner->second;
    } else {
      moving.push_back(shard);
    }
  }
  // In runs, since neighbouring shards' gradients are added before they are sent.
  auto taker = room.begin();
  for (const int shard : moving) {
    while (taker->second == 0) ++taker;
    owners[shard] = taker->first;
    --taker->second;
  }
  return owners;
}

}  // namespace eligo
