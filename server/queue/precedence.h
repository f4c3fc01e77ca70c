// Which job gives way to which (docs/service.md).
#pragma once

#include "server/queue/claim.h"
#include "server/queue/room.h"

namespace eligo {

// What a job may take from another.
enum class Right {
  kNothing,
  kOneSlot,     // If the other can do without it.
  kEverything,  // The other may go back to the queue.
};

// Whether the job's owner has no other job of its priority with slots.
inline bool IsAlone(const Claim& claim, const Room& room) {
  return room.SlotsOf(claim.standing) == SlotCount(claim.placement);
}

// For one more slot of a job that is `starting`, or that runs already.
inline Right RightOver(const Claim& holder, const Claim& taker, bool starting, const Room& room) {
  const int theirs = SlotCount(holder.placement);
  if (theirs == 0 || &holder == &taker) return Right::kNothing;
  if (holder.standing.priority != taker.standing.priority) {
    return holder.standing.priority < taker.standing.priority ? Right::kEverything
                                                              : Right::kNothing;
  }
  if (holder.standing == taker.standing) {
    const int mine = starting ? 0 : SlotCount(taker.placement);
    return theirs >= mine + 2 ? Right::kOneSlot : Right::kNothing;
  }
  // An owner gives up what leaves it no poorer than the other, and takes turns with one that has
  // nothing.
  const int lead = room.SlotsOf(holder.standing) - room.SlotsOf(taker.standing);
  const bool destitute = starting && IsAlone(taker, room);
  if (holder.turn ? destitute && taker.turn && taker.turn < holder.turn
                  : destitute || lead > theirs) {
    return Right::kEverything;
  }
  return theirs > 1 && (destitute || lead > 1) ? Right::kOneSlot : Right::kNothing;
}

// Whether the holder goes back to the queue if the taker cannot start for lack of its memory.
inline bool MayDisplace(const Claim& holder, const Claim& taker, const Room& room) {
  return holder.standing == taker.standing
             ? holder.number > taker.number && !holder.placement.empty()
             : RightOver(holder, taker, /*starting=*/true, room) == Right::kEverything;
}

}  // namespace eligo
