#include "server/queue/scheduler.h"

#include <algorithm>
#include <climits>
#include <ranges>
#include <tuple>

#include "absl/functional/function_ref.h"
#include "server/queue/precedence.h"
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
  Sharing(const Roster& workers, int64_t coordinator_bytes, Queue& queue)
      : workers_(workers), room_(workers, coordinator_bytes), queue_(queue) {}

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
    for (Claim* claim : claims_) Retreat(*claim);
    Requeue();
  }

  // Returns the waiting jobs that it has looked at.
  std::vector<Claim*> Serve(uint64_t first) {
    for (int64_t above = INT64_MAX; const std::optional<int> priority = NextPriority(above);) {
      ServeOwners(Applicants(*priority, first));
      for (Claim* claim : claims_) {
        if (claim->placement.empty()) claim->turn.reset();
      }
      Requeue();
      above = *priority;
    }
    return std::move(offered_);
  }

 private:
  // One owner's jobs of the priority that is being served.
  struct Applicant {
    Queue::Line::const_iterator next, end;
    std::vector<Claim*> hungry;  // Have slots, and might use more.
  };

  void Requeue() {
    std::erase_if(claims_, [&](Claim* claim) {
      if (claim->placement.empty()) queue_.Add(*claim);
      return claim->placement.empty();
    });
  }

  // The highest below that one, unless there is nothing left for it.
  std::optional<int> NextPriority(int64_t above) const {
    std::optional<int> next;
    for (const Claim* claim : claims_) {
      const int priority = claim->standing.priority;
      if (priority < above) next = std::max(next.value_or(priority), priority);
    }
    const auto has_slots = [](const auto& worker) { return worker.second.slots > 0; };
    if (!next && std::ranges::none_of(room_.workers(), has_slots)) return std::nullopt;
    const Queue::Lines& lines = queue_.lines();
    const auto line =
        above > INT_MAX ? lines.begin() : lines.upper_bound({static_cast<int>(above)});
    return line == lines.end() ? next : std::max(next, std::optional(line->first.priority));
  }

  std::map<Standing, Applicant> Applicants(int priority, uint64_t first) const {
    std::map<Standing, Applicant> applicants;
    const Queue::Lines& lines = queue_.lines();
    for (auto line = lines.lower_bound({priority, INT_MAX});
         line != lines.end() && line->first.priority == priority; ++line) {
      applicants[line->first] = {line->second.lower_bound(first), line->second.end()};
    }
    for (Claim* claim : claims_) {
      if (claim->standing.priority == priority && CouldGrow(*claim)) {
        applicants[claim->standing].hungry.push_back(claim);
      }
    }
    return applicants;
  }

  void ServeOwners(std::map<Standing, Applicant> applicants) {
    while (!applicants.empty()) {
      const auto poorest = std::ranges::min_element(applicants, {}, [&](const auto& entry) {
        return std::pair(room_.SlotsOf(entry.first), queue_.last_served(entry.first));
      });
      auto& [next, end, hungry] = poorest->second;
      if (next != end && CouldStart(*next->second)) {
        Claim& claim = *offered_.emplace_back(next++->second);
        Start(claim);
        if (!claim.placement.empty()) claims_.push_back(&claim);
        if (CouldGrow(claim)) hungry.push_back(&claim);
      } else if (next = end; !hungry.empty()) {
        const auto least = std::ranges::min_element(hungry, {}, [](const Claim* claim) {
          return std::pair(SlotCount(claim->placement), claim->number);
        });
        if (!Grow(**least)) hungry.erase(least);
      } else {
        applicants.erase(poorest);
      }
      room_.KeepChanges();
    }
  }

  // Whether it, or any that waits behind it, could have a slot on a worker with memory to spare.
  bool CouldStart(const Claim& claim) const {
    if (room_.coordinator().open_bytes() < 0) return false;
    const auto open = [&](WorkerId worker) { return room_.workers().at(worker).open_bytes() >= 0; };
    return std::ranges::any_of(
               room_.workers(),
               [&](const auto& entry) { return entry.second.slots > 0 && open(entry.first); }) ||
           std::ranges::any_of(claims_, [&](const Claim* other) {
             return RightOver(*other, claim, /*starting=*/true, room_) != Right::kNothing &&
                    std::ranges::any_of(std::views::keys(other->placement), open);
           });
  }

  static bool CouldGrow(const Claim& claim) {
    return claim.footprint && !claim.placement.empty() &&
           SlotCount(claim.placement) < claim.needs.shards;
  }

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

  // The greater gives way first.
  auto Dispensability(const Claim& holder) const {
    return std::tuple(room_.SlotsOf(holder.standing), ~queue_.last_served(holder.standing),
                      SlotCount(holder.placement));
  }

  bool FreeSlot(Claim& holder, WorkerId worker, Right right) {
    if (TryToPlace(holder, Changed(holder.placement, worker, -1))) return true;
    if (right == Right::kEverything) room_.Place(holder, {});
    return right == Right::kEverything;
  }

  // Offers slots to `take` until it accepts one: free ones, and then those that it has a right to.
  // Workers with room for `shards` of the job come first.
  bool Offer(const Claim& claim, int shards, bool starting,
             absl::FunctionRef<bool(WorkerId)> take) {
    struct Slot {
      std::tuple<bool, int, int, std::tuple<int, uint64_t, int>, bool, uint64_t> rank;
      WorkerId worker;
      Claim* holder = nullptr;
      Right right = Right::kNothing;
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
            slot.holder == nullptr || FreeSlot(*slot.holder, slot.worker, slot.right);
        if (freed && take(slot.worker)) return true;
        room_.Undo(before);
        return false;
      });
    };
    for (const auto& [worker, free] : room_.workers()) {
      if (free.slots == 0 || !Allows(claim, worker)) continue;
      slots.push_back({{Prefers(claim, worker),
                        0,
                        fitting(worker),
                        {},
                        claim.placement.contains(worker),
                        static_cast<uint64_t>(free.slots)},
                       worker});
    }
    if (offer_best_first()) return true;
    for (Claim* other : claims_) {
      const Right right = RightOver(*other, claim, starting, room_);
      if (right == Right::kNothing) continue;
      for (const auto& [worker, share] : std::views::reverse(other->placement)) {
        if (!Allows(claim, worker)) continue;
        slots.push_back({{Prefers(claim, worker), ~other->standing.priority, fitting(worker),
                          Dispensability(*other), claim.placement.contains(worker), other->number},
                         worker,
                         other,
                         right});
      }
    }
    return offer_best_first();
  }

  bool Grow(Claim& claim) {
    const auto take = [&](WorkerId worker) {
      const bool within_reach =
          !claim.reach || claim.placement.contains(worker) ||
          (std::ssize(claim.placement) < claim.reach->most_workers && Prefers(claim, worker));
      return within_reach && TryToPlace(claim, Changed(claim.placement, worker, 1));
    };
    return CouldGrow(claim) && (Offer(claim, 0, /*starting=*/false, take) || Move(claim));
  }

  void Retreat(Claim& claim) {
    if (!claim.reach) return;
    Placement retreat = std::exchange(claim.reach->retreat, {});
    if (retreat.empty() || claim.placement.empty() || Allowed(claim, retreat) != retreat) return;
    TryToPlace(claim, std::move(retreat));
  }

  // The worker on which the job could have most slots, by a quick estimate, with their number.
  std::pair<int, WorkerId> BestOtherWorker(const Claim& claim) const {
    std::map<WorkerId, int> slots;
    for (const auto& [worker, free] : room_.workers()) slots[worker] = free.slots;
    for (const Claim* other : claims_) {
      const Right right = RightOver(*other, claim, /*starting=*/false, room_);
      if (right == Right::kNothing) continue;
      const bool outranked = other->standing.priority < claim.standing.priority;
      for (const auto& [worker, share] : other->placement) {
        slots[worker] += outranked ? share.slots : (share.slots + 1) / 2;
      }
    }
    std::pair<int, WorkerId> best;
    for (const auto& [worker, count] : slots) {
      if (count > best.first && !claim.placement.contains(worker) && Allows(claim, worker) &&
          Prefers(claim, worker)) {
        best = {count, worker};
      }
    }
    return best;
  }

  // Takes a job that is on one worker to another, if each of its slots then has fewer shards.
  bool Move(Claim& claim) {
    if (!claim.reach || !claim.reach->may_move || claim.placement.size() != 1) return false;
    const auto depth = [&](int slots) { return (claim.needs.shards + slots - 1) / slots; };
    const int before = depth(SlotCount(claim.placement));
    const std::pair<int, WorkerId> best = BestOtherWorker(claim);
    if (best.first == 0 || depth(best.first) >= before) return false;
    const WorkerId target = best.second;

    const size_t changes = room_.changes();
    const auto take = [&](WorkerId worker) {
      const Placement there = claim.placement.contains(target) ? claim.placement : Placement();
      return worker == target && TryToPlace(claim, Changed(there, target, 1));
    };
    while (CouldGrow(claim) && Offer(claim, 0, /*starting=*/false, take)) {
    }
    if (depth(SlotCount(claim.placement)) < before) return true;
    room_.Undo(changes);
    return false;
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
    while (left > 0 && Offer(claim, left, /*starting=*/true, take)) {
    }
    if (left > 0) room_.Undo(before);
    return left == 0 && TryToPlace(claim, claim.placement);
  }

  void Start(Claim& claim) {
    const auto take_turn = [&] { claim.turn = claim.turn ? claim.turn : queue_.NextTurn(); };
    claim.holds_room = false;
    if (Seat(claim)) {
      if (IsAlone(claim, room_)) take_turn();
      return;
    }
    if (!claim.footprint || !claim.Fits(workers_)) return;
    // A job that could not even have a slot does not wait for memory yet.
    const size_t before = room_.changes();
    if (!Offer(claim, 0, /*starting=*/true, [](WorkerId) { return true; })) return;
    room_.Undo(before);
    take_turn();
    if (!Displace(claim)) HoldRoom(claim);
  }

  // Seats the job in the place of others, which go back to the queue unless they fit elsewhere.
  bool Displace(Claim& claim) {
    const auto rank = [&](const Claim* other) {
      return std::tuple(MayDisplace(*other, claim, room_), ~other->standing.priority,
                        room_.SlotsOf(other->standing), other->number);
    };
    const size_t before = room_.changes();
    std::vector<std::pair<Claim*, Placement>> displaced;
    while (!claims_.empty()) {
      Claim* other = std::ranges::max(claims_, {}, rank);
      if (!MayDisplace(*other, claim, room_)) break;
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
  Queue& queue_;
  std::vector<Claim*> claims_;  // Those that have slots, or had when this priority's turn began.
  std::vector<Claim*> offered_;
};

}  // namespace

std::vector<Claim*> ShareSlots(const Roster& workers, int64_t coordinator_bytes,
                               std::span<Claim* const> holders, Queue& queue, uint64_t first) {
  Sharing sharing(workers, coordinator_bytes, queue);
  sharing.Keep(holders);
  return sharing.Serve(first);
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
