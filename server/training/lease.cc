#include "server/training/lease.h"

#include <utility>

namespace eligo {

bool Lease::TakeInCoordinator(const Footprint& footprint, EventContext& context) {
  ReturnToCoordinator(context);
  if (context.memory.coordinator + footprint.coordinator() > context.settings.memory_bytes) {
    return false;
  }
  context.memory.coordinator += mine_.coordinator = footprint.coordinator();
  return true;
}

bool Lease::TakeOnWorkers(const Footprint& footprint, const Placement& placement,
                          EventContext& context) {
  ReturnToWorkers(context);
  bool fits = true;
  for (const auto& [worker, share] : placement) {
    const int64_t used = context.memory.workers[worker] += mine_.workers[worker] =
        footprint.OnWorker(share.shards);
    fits &= used <= context.workers.at(worker).memory_bytes();
  }
  if (!fits) ReturnToWorkers(context);
  return fits;
}

void Lease::ReturnToCoordinator(EventContext& context) {
  context.memory.coordinator -= std::exchange(mine_.coordinator, 0);
}

void Lease::ReturnToWorkers(EventContext& context) {
  for (const auto& [worker, bytes] : std::exchange(mine_.workers, {})) {
    context.memory.workers[worker] -= bytes;
    if (context.memory.workers[worker] == 0) context.memory.workers.erase(worker);
  }
}

}  // namespace eligo
