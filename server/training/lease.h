#pragma once

#include <map>

#include "server/queue/claim.h"

namespace eligo {

// One job's part of the memory in use. A job that gives way keeps its memory until it has saved, so
// the one that takes its place may have to wait.
class Lease {
 public:
  // Each returns false, and is left with none of its kind, if others have yet to free it.
  bool TakeInCoordinator(const Footprint& footprint, EventContext& context);
  bool TakeOnWorkers(const Footprint& footprint, const Placement& placement, EventContext& context);

  void ReturnToCoordinator(EventContext& context);
  void ReturnToWorkers(EventContext& context);

 private:
  MemoryInUse mine_;
};

}  // namespace eligo
