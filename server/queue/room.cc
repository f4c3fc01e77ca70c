#include "server/queue/room.h"

#include <algorithm>
#include <tuple>

namespace eligo {
namespace {

int64_t BytesOf(const Claim& claim, const Share& share) {
  return claim.footprint && share.slots > 0 ? claim.footprint->OnWorker(share.shards) : 0;
}

}  // namespace

Room::Room(const Roster& workers, int64_t coordinator_bytes)
    : coordinator_{.bytes = coordinator_bytes} {
  for (const auto& [id, worker] : workers) {
    if (!worker.draining()) workers_[id] = {worker.slots(), worker.memory_bytes()};
  }
}

int Room::SlotsOf(const Standing& standing) const {
  const auto found = taken_.find(standing);
  return found == taken_.end() ? 0 : found->second;
}

void Room::Book(const Claim& claim, int sign) {
  taken_[claim.standing] += sign * SlotCount(claim.placement);
  for (const auto& [worker, share] : claim.placement) {
    workers_.at(worker).slots -= sign * share.slots;
    workers_.at(worker).bytes -= sign * BytesOf(claim, share);
  }
  if (claim.footprint && !claim.placement.empty()) {
    coordinator_.bytes -= sign * claim.footprint->coordinator();
  }
}

void Room::Place(Claim& claim, Placement placement) {
  Book(claim, -1);
  undo_.emplace_back(&claim, std::exchange(claim.placement, std::move(placement)));
  Book(claim, 1);
}

void Room::Hold(const Claim& claim, const Placement& placement) {
  for (const auto& [worker, share] : placement) {
    workers_.at(worker).held_bytes += BytesOf(claim, share);
  }
  coordinator_.held_bytes += claim.footprint.value_or(Footprint()).coordinator();
}

void Room::Undo(size_t changes) {
  for (; undo_.size() > changes; undo_.pop_back()) {
    auto& [claim, placement] = undo_.back();
    Book(*claim, -1);
    claim->placement = std::move(placement);
    Book(*claim, 1);
  }
}

std::optional<Placement> Room::Deal(const Claim& claim, Placement placement) const {
  if (claim.footprint && claim.placement.empty() &&
      claim.footprint->coordinator() > coordinator_.bytes) {
    return std::nullopt;
  }
  // By the shards that fit for each slot, so that what one cannot take goes to those after it.
  std::vector<std::tuple<double, WorkerId, int>> tightest;
  for (const auto& [worker, share] : placement) {
    const Free& free = workers_.at(worker);
    const Share own = claim.placement.contains(worker) ? claim.placement.at(worker) : Share();
    const int most = claim.ShardsIn(free.bytes + BytesOf(claim, own));
    if (share.slots > std::min(most, free.slots + own.slots)) return std::nullopt;
    tightest.emplace_back(1.0 * most / share.slots, worker, most);
  }
  std::ranges::sort(tightest);
  int shards = claim.needs.shards;
  int slots = SlotCount(placement);
  for (const auto& [ratio, worker, most] : tightest) {
    Share& share = placement.at(worker);
    share.shards = std::min(most, shards * share.slots / slots);
    shards -= share.shards;
    slots -= share.slots;
  }
  return shards == 0 ? std::optional(std::move(placement)) : std::nullopt;
}

}  // namespace eligo
