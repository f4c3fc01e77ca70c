#include "server/queue/scheduler.h"

#include <algorithm>
#include <ranges>
#include <set>
#include <tuple>

#include "server/queue/room.h"

namespace eligo {
namespace {

// With one slot more or fewer on that worker. Its shards have yet to be dealt.
Placement Changed(Placement placement, WorkerId worker, int slots) {
  placement[worker].slots += slots;
  if (placement[worker].slots == 0) placement.erase(worker);
  return placement;
}

class Sharing {
 public:
  Sharing(const Roster& workers, int64_t coordinator_bytes)
      : workers_(workers), room_(workers, coordinator_bytes) {}

  // Lets the jobs keep what they may still have. Those that have lost nothing come first, so that
  // they are not disturbed.
  void Keep(std::span<Claim* const> holders) {
    std::vector<std::pair<Claim*, Placement>> harmed;
    for (Claim* claim : holders) {
      Placement held = std::exchange(claim->placement, {});
      claims_.push_back(claim);
      if (Allowed(*claim, held) == held) {
        room_.Place(*claim, std::move(held));
      } else {
        harmed.emplace_back(claim, std::move(held));
      }
    }
    for (const auto& [claim, held] : harmed) TryToPlace(*claim, Allowed(*claim, held));
    for (Claim* claim : holders) {
      if (claim->placement.empty()) Start(*claim);
    }
  }

  bool CouldStartOne() const {
    if (room_.coordinator().open_bytes() < 0) return false;
    const auto open = [&](WorkerId worker) { return room_.workers().at(worker).open_bytes() >= 0; };
    return std::ranges::any_of(
               room_.workers(),
               [&](const auto& entry) { return entry.second.slots > 0 && open(entry.first); }) ||
           std::ranges::any_of(claims_, [&](Claim* claim) {
             return SlotCount(claim->placement) > 1 &&
                    std::ranges::any_of(std::views::keys(claim->placement), open);
           });
  }

  void Admit(Claim& claim) {
    Start(claim);
    if (!claim.placement.empty()) claims_.push_back(&claim);
  }

  void Level() {
    std::set<std::pair<int, size_t>> hungry;  // By slots, then by age.
    for (size_t i = 0; i < claims_.size(); ++i) hungry.emplace(SlotCount(claims_[i]->placement), i);
    while (!hungry.empty()) {
      const size_t poorest = hungry.extract(hungry.begin()).value().second;
      if (Grow(*claims_[poorest])) hungry.emplace(SlotCount(claims_[poorest]->placement), poorest);
      room_.KeepChanges();
    }
  }

 private:
  bool Allows(const Claim& claim, WorkerId worker) const {
    if (!workers_.contains(worker) || claim.Objection(workers_.at(worker))) return false;
    return !claim.suspect || std::ranges::none_of(claims_, [&](const Claim* other) {
      return other != &claim && other->suspect && other->placement.contains(worker);
    });
  }

  Placement Allowed(const Claim& claim, Placement placement) const {
    std::erase_if(placement, [&](const auto& entry) { return !Allows(claim, entry.first); });
    return placement;
  }

  bool Prefers(const Claim& claim, WorkerId worker) const {
    return claim.platform && SamePlatform(*claim.platform, workers_.at(worker).platform());
  }

  bool TryToPlace(Claim& claim, Placement slots) {
    std::optional<Placement> dealt = room_.Deal(claim, std::move(slots));
    if (!dealt) return false;
    room_.Place(claim, *std::move(dealt));
    return true;
  }

  // Offers slots to `take` until it accepts one: free ones, and then those that jobs of at least
  // `rich` slots can do without. Workers with room for `shards` of the job come first.
  bool Offer(const Claim& claim, int shards, int rich, absl::FunctionRef<bool(WorkerId)> take) {
    struct Slot {
      std::tuple<bool, int, int, int> rank;
      WorkerId worker;
      Claim* holder = nullptr;
    };
    std::vector<Slot> slots;
    const auto fitting = [&](WorkerId worker) {
      return std::min(shards, claim.ShardsIn(room_.workers().at(worker).open_bytes()));
    };
    const auto offer_best_first = [&] {
      std::ranges::stable_sort(slots, std::greater(), &Slot::rank);
      return std::ranges::any_of(std::exchange(slots, {}), [&](const Slot& slot) {
        const size_t before = room_.changes();
        const bool freed =
            slot.holder == nullptr ||
            TryToPlace(*slot.holder, Changed(slot.holder->placement, slot.worker, -1));
        if (freed && take(slot.worker)) return true;
        room_.Undo(before);
        return false;
      });
    };
    for (const auto& [worker, free] : room_.workers()) {
      if (free.slots == 0 || !Allows(claim, worker)) continue;
      slots.push_back(
          {{Prefers(claim, worker), fitting(worker), claim.placement.contains(worker), free.slots},
           worker});
    }
    if (offer_best_first()) return true;
    for (Claim* other : std::views::reverse(claims_)) {
      const int theirs = SlotCount(other->placement);
      if (theirs < rich || other == &claim) continue;
      for (const auto& [worker, share] : std::views::reverse(other->placement)) {
        if (!Allows(claim, worker)) continue;
        slots.push_back(
            {{Prefers(claim, worker), fitting(worker), theirs, claim.placement.contains(worker)},
             worker,
             other});
      }
    }
    return offer_best_first();
  }

  bool Grow(Claim& claim) {
    const int mine = SlotCount(claim.placement);
    if (!claim.footprint || mine == 0 || mine >= claim.needs.shards) return false;
    return Offer(claim, 0, mine + 2, [&](WorkerId worker) {
      return TryToPlace(claim, Changed(claim.placement, worker, 1));
    });
  }

  // Gives the job one slot on each of as many workers as it takes to hold its shards.
  bool Seat(Claim& claim) {
    if (claim.footprint.value_or(Footprint()).coordinator() > room_.coordinator().open_bytes()) {
      return false;
    }
    const size_t before = room_.changes();
    int left = claim.needs.shards;
    const auto take = [&](WorkerId worker) {
      const int shards = std::min(left, claim.ShardsIn(room_.workers().at(worker).open_bytes()));
      Placement wider = claim.placement;
      if (shards == 0 || !wider.emplace(worker, Share{1, shards}).second) return false;
      room_.Place(claim, std::move(wider));
      left -= shards;
      return true;
    };
    while (left > 0 && Offer(claim, left, 2, take)) {
    }
    if (left > 0) room_.Undo(before);
    return left == 0 && TryToPlace(claim, claim.placement);
  }

  void Start(Claim& claim) {
    claim.holds_room = false;
    if (Seat(claim) || !claim.footprint || !claim.Fits(workers_)) return;
    // A job that could not even have a slot waits its turn.
    const size_t before = room_.changes();
    if (!Offer(claim, 0, 2, [](WorkerId) { return true; })) return;
    room_.Undo(before);
    if (!Displace(claim)) HoldRoom(claim);
  }

  // Seats the job in the place of younger ones, the youngest first, which go back to the queue.
  bool Displace(Claim& claim) {
    std::vector<Claim*> younger;
    std::ranges::copy_if(claims_, std::back_inserter(younger), [&](const Claim* other) {
      return other->number > claim.number && !other->placement.empty();
    });
    std::ranges::sort(younger, std::greater(), &Claim::number);
    const size_t before = room_.changes();
    std::vector<std::pair<Claim*, Placement>> displaced;
    for (Claim* other : younger) {
      displaced.emplace_back(other, other->placement);
      room_.Place(*other, {});
      if (!Seat(claim)) continue;
      for (const auto& [spared, held] : std::views::reverse(displaced)) {
        if (!TryToPlace(*spared, Allowed(*spared, held))) Seat(*spared);
      }
      return true;
    }
    room_.Undo(before);
    return false;
  }

  // On as few workers as will do, and among those on the emptiest.
  void HoldRoom(Claim& claim) {
    std::vector<std::tuple<int, int64_t, WorkerId>> largest;
    for (const auto& [worker, free] : room_.workers()) {
      if (!Allows(claim, worker)) continue;
      largest.emplace_back(claim.ShardsIn(workers_.at(worker).memory_bytes()), free.open_bytes(),
                           worker);
    }
    std::ranges::sort(largest, std::greater());
    Placement held;
    for (int left = claim.needs.shards; const auto& [shards, open, worker] : largest) {
      if (std::min(left, shards) > 0) held[worker] = {1, std::min(left, shards)};
      left -= shards;
    }
    room_.Hold(claim, held);
    claim.holds_room = true;
  }

  const Roster& workers_;
  Room room_;
  std::vector<Claim*> claims_;
};

}  // namespace

void ShareSlots(const Roster& workers, int64_t coordinator_bytes, std::span<Claim* const> holders,
                absl::FunctionRef<Claim*()> next_waiting) {
  Sharing sharing(workers, coordinator_bytes);
  sharing.Keep(holders);
  while (sharing.CouldStartOne()) {
    Claim* claim = next_waiting();
    if (claim == nullptr) break;
    sharing.Admit(*claim);
  }
  sharing.Level();
}

std::vector<WorkerId> DealShards(const Placement& placement, std::span<const WorkerId> previous) {
  std::map<WorkerId, int> room;
  int shards = 0;
  for (const auto& [worker, share] : placement) shards += room[worker] = share.shards;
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
