#pragma once

#include <cstdint>

#include "worker/device/kernels/rollout.h"

namespace eligo::device {

// Puts a rollout's sequences into the very order that Fisher and Yates's shuffle gives on the CPU,
// with a thread for each.
class Shuffle {
 public:
  // The device must outlive it.
  Shuffle(Operations& device, const Rollout& rollout);

  // For the epoch that the controls name.
  void Draw();

  const int64_t* order() const { return order_; }

 private:
  Operations& device_;
  Rollout rollout_;
  int64_t* order_;
  // For each place, a list of the swaps that take from it.
  int64_t* heads_;
  int64_t* links_;
};

}  // namespace eligo::device
