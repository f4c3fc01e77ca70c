// Swap i, from the last down, exchanges place i with a partner that is no later, and so settles
// place i. What the partner held then was put there by the nearest later swap with that partner,
// from its own place, and so on. Such a chain has about log n links.
#include "worker/device/kernels/shuffle.h"

#include <utility>

#include "worker/device/kernels/for_each.h"
#include "worker/rollout/sample_math.h"

namespace eligo::device {
namespace {

ELIGO_ANYWHERE int64_t ExchangeAtomically(int64_t* place, int64_t value) {
#ifdef __CUDA_ARCH__
  return atomicExch(reinterpret_cast<unsigned long long*>(place), value);
#else
  return std::exchange(*place, value);
#endif
}

}  // namespace

Shuffle::Shuffle(Operations& device, const Rollout& rollout)
    : device_(device),
      rollout_(rollout),
      order_(device.Allocate<int64_t>(rollout.sequences())),
      heads_(device.Allocate<int64_t>(rollout.sequences())),
      links_(device.Allocate<int64_t>(rollout.sequences())) {}

void Shuffle::Draw() {
  const Rollout rollout = rollout_;
  const int64_t count = rollout.sequences();
  int64_t* const order = order_;
  int64_t* const heads = heads_;
  int64_t* const links = links_;
  ForEach(device_, count, [=] ELIGO_ANYWHERE(int64_t place) { heads[place] = -1; });
  ForEach(device_, count, [=] ELIGO_ANYWHERE(int64_t swap) {
    const Controls& controls = *rollout.controls;
    RandomStream random = ShuffleStream(rollout.range, controls.clock / rollout.steps,
                                        rollout.epochs, controls.update.epoch);
    random.Skip(2 * (count - 1 - swap));
    const int64_t partner = order[swap] = random.Bits64() % (swap + 1);
    links[swap] = ExchangeAtomically(heads + partner, swap);
  });
  // A list's order is left to chance, and does not matter.
  ForEach(device_, count, [=] ELIGO_ANYWHERE(int64_t swap) {
    int64_t place = order[swap];
    for (int64_t before = swap;; before = place) {
      int64_t nearest = count;
      for (int64_t other = heads[place]; other >= 0; other = links[other]) {
        if (other > before && other < nearest) nearest = other;
      }
      if (nearest == count) break;
      place = nearest;
    }
    order[swap] = place;
  });
}

}  // namespace eligo::device
