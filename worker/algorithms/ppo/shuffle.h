#pragma once

#include <cstdint>
#include <numeric>
#include <span>
#include <utility>

#include "core/base/random.h"

namespace eligo::ppo {

// Fills it with the numbers from 0 on, in Fisher and Yates's order.
inline void ShuffleAnew(RandomStream& random, std::span<int64_t> order) {
  std::iota(order.begin(), order.end(), 0);
  for (size_t left = order.size(); left > 1; --left) {
    std::swap(order[left - 1], order[random.Bits64() % left]);
  }
}

}  // namespace eligo::ppo
