#include "worker/envs/lockstep.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/random.h"
#include "core/base/status_macros.h"
#include "core/job/wording.h"
#include "worker/envs/saved_state.h"

namespace eligo {
namespace {

class Lockstep final : public Environment {
 public:
  Lockstep(std::unique_ptr<Simulator> simulator, std::string_view name, const EnvRange& range)
      : simulator_(std::move(simulator)),
        range_(range),
        description_(absl::StrCat("environments ", range.first, " to ",
                                  range.first + range.count - 1, " of ", Quoted(name))),
        owner_(absl::StrCat(description_, ", seed ", range.seed)),
        orders_(range.count),
        seeds_(range.count) {}

  const v1::Task& task() const override { return simulator_->task(); }
  std::span<const double> metrics(int env) const override { return simulator_->metrics(env); }
  v1::Trial Survey() const override { return simulator_->Survey(); }
  absl::StatusOr<Flaws> FindFlaws() override { return simulator_->FindFlaws(); }

  absl::Status Start(const Observations& out) override {
    return Advance(Order::kReset, {}, {.next = out});
  }

  absl::Status Step(const Actions& actions, const Transitions& out) override {
    ++steps_;
    return Advance(Order::kStep, actions, out);
  }

  std::string Save() const override {
    return PackState(owner_, {std::as_bytes(std::span(&steps_, 1))});
  }

  absl::Status Restore(std::string_view state, const Observations& out,
                       std::span<uint8_t> abandoned) override {
    ELIGO_RETURN_IF_ERROR(
        UnpackState(state, owner_, {std::as_writable_bytes(std::span(&steps_, 1))}));
    std::ranges::fill(abandoned, steps_ > 0 ? 1 : 0);
    return Start(out);
  }

 private:
  absl::Status Advance(Order order, const Actions& actions, const Transitions& out) {
    std::ranges::fill(orders_, order);
    if (order == Order::kReset) {
      // Below 2^30, since a batch adds each environment's index to it.
      seeds_[0] = RandomStream(range_.seed, Purpose::kReset, range_.first, steps_).Bits32() >> 2;
    }
    absl::Status status = simulator_->Advance(orders_, seeds_, actions, out);
    if (status.ok()) return status;
    return Annotate(
        status, absl::StrCat(description_, ", ",
                             order == Order::kStep ? absl::StrCat("step ", steps_) : "the reset",
                             ", with seed ", seeds_[0]));
  }

  const std::unique_ptr<Simulator> simulator_;
  const EnvRange range_;
  const std::string description_;
  const std::string owner_;
  uint64_t steps_ = 0;
  std::vector<Order> orders_;
  std::vector<uint32_t> seeds_;  // Only the first counts.
};

}  // namespace

std::unique_ptr<Environment> InLockstep(std::unique_ptr<Simulator> simulator, std::string_view name,
                                        const EnvRange& range) {
  return std::make_unique<Lockstep>(std::move(simulator), name, range);
}

}  // namespace eligo
