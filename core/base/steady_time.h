#pragma once

#include <chrono>

#include "absl/time/time.h"

namespace eligo {

// A time that never goes back. Only differences mean anything.
inline absl::Time SteadyNow() {
  return absl::UnixEpoch() + absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace eligo
