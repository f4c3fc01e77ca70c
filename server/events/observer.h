#pragma once

#include <span>

#include "absl/time/time.h"
#include "server/events/events.h"

namespace eligo {

// Sees each event go into the coordinator, and then its effects come out. The calls come one at a
// time and hold up training, so they must be quick, and must not call the host.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void Before(const Event& event, absl::Time now) = 0;
  virtual void After(std::span<const Effect> effects, absl::Time now) = 0;
};

}  // namespace eligo
