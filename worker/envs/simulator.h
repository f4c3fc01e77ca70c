#pragma once

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "worker/envs/environment.h"

namespace eligo {

// The numbers are shared with the Python side of the Gymnasium bridge.
enum class Order : uint8_t {
  kWait = 0,
  kReset = 1,
  kStep = 2,  // And then reset, if that ends the episode.
};

// A batch of a user's environments, which can be reset from a seed and stepped, and no more.
// replay.h or lockstep.h makes an Environment of it. Not thread-safe. After an error, only
// current(), FindFlaws and the destructor may be called.
class Simulator {
 public:
  virtual ~Simulator() = default;

  virtual const v1::Task& task() const = 0;

  // Gives each environment its order, and its seed in case of a reset. A reset writes only to
  // `out.next`. The rows of an environment that waits keep what it last wrote, provided that `out`
  // is the same as then.
  virtual absl::Status Advance(std::span<const Order> orders, std::span<const uint32_t> seeds,
                               const Actions& actions, const Transitions& out) = 0;

  // As Environment has them.
  virtual std::span<const double> metrics(int /*env*/) const { return {}; }
  virtual v1::Trial Survey() const { return {}; }
  virtual absl::StatusOr<Flaws> FindFlaws() { return Flaws(); }

  // The environment that was last at work, and so the one that an error is about.
  virtual int current() const = 0;
};

}  // namespace eligo
