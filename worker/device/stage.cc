#include "worker/device/stage.h"

#include <algorithm>
#include <cstring>

#include "core/base/status_macros.h"
#include "worker/envs/widths.h"
#include "worker/rollout/kernels.h"

namespace eligo::device {
namespace {

// Takes the parts of a block one after another. Without a block, it only counts their bytes.
class Carver {
 public:
  explicit Carver(std::byte* block) : block_(block) {}

  template <typename T>
  T* Take(size_t count) {
    T* const part = block_ == nullptr ? nullptr : reinterpret_cast<T*>(block_ + bytes_);
    bytes_ += (count * sizeof(T) + 15) / 16 * 16;
    return part;
  }
  size_t bytes() const { return bytes_; }

 private:
  std::byte* block_;
  size_t bytes_ = 0;
};

// The actions come first and the rows last, so that each way takes one copy.
Exchange CarveExchange(Carver& block, const Rollout& rollout, size_t mask_size) {
  const int64_t envs = rollout.envs();
  return {.chosen = block.Take<int32_t>(envs * rollout.space.choices),
          .amounts = block.Take<float>(envs * rollout.space.dimensions),
          .packing = block.Take<Packing>(1),
          .rewards = block.Take<double>(envs),
          .last_rows = block.Take<int32_t>(envs),
          .endings = block.Take<Ending>(envs),
          .masks = block.Take<uint8_t>(mask_size),
          .rows = block.Take<std::byte>(2 * envs * rollout.width * sizeof(float))};
}

std::span<std::byte> Between(void* first, void* end) {
  return {static_cast<std::byte*>(first), static_cast<std::byte*>(end)};
}

// Widens the packing's floats until all of the row's other values are bytes. So nothing is lost
// whatever an environment declares, and the image in a Dict crosses as bytes too.
void Widen(std::span<const float> row, Packing& packing) {
  if (AreBytes(row.first(packing.first)) && AreBytes(row.subspan(packing.first + packing.floats))) {
    return;
  }
  for (int64_t column = 0; column < packing.width; ++column) {
    if (AreBytes(row.subspan(column, 1))) continue;
    if (packing.floats == 0) packing.first = column;
    const int64_t end = std::max(packing.first + packing.floats, column + 1);
    packing.first = std::min(packing.first, column);
    packing.floats = end - packing.first;
  }
}

void Pack(std::span<const float> row, const Packing& packing, std::byte* packed) {
  std::memcpy(packed, row.data() + packing.first, packing.floats * sizeof(float));
  auto* const bytes = reinterpret_cast<uint8_t*>(packed + packing.floats * sizeof(float));
  ToBytes(row.first(packing.first), bytes);
  ToBytes(row.subspan(packing.first + packing.floats), bytes + packing.first);
}

}  // namespace

Stage::Stage(const Devices& devices, Device& device, CheckedEnvironment& environment,
             Rollout& rollout)
    : devices_(devices),
      device_(device),
      environment_(environment),
      rollout_(rollout),
      builtin_(environment.unchecked().builtin()),
      mask_size_(rollout.envs() * Widths(environment.unchecked().task()).mask) {
  Carver measured(nullptr);
  CarveExchange(measured, rollout, mask_size_);
  Carver there(device.Allocate<std::byte>(measured.bytes()));
  rollout.exchange = CarveExchange(there, rollout, mask_size_);
  if (resident()) {
    rollout.most_cuts = cuts_ = 1 + (rollout.steps - 1) / builtin_->max_steps;
    return;
  }
  rollout.most_cuts = rollout.steps;
  Carver pinned(device.Pinned<std::byte>(measured.bytes()).data());
  here_ = CarveExchange(pinned, rollout, mask_size_);
  *here_.packing = {.width = rollout.width};
  next_observations_.resize(rollout.envs() * rollout.width);
  last_observations_.resize(next_observations_.size());
  cut_counts_.resize(rollout.envs());
}

void Stage::Load() {
  if (!resident()) return;
  const Packing floats = {.width = rollout_.width, .floats = rollout_.width};
  device_.Upload(std::span(&floats, 1), rollout_.exchange.packing);
  device_.queue().Wait();
  task_ = {.max_steps = builtin_->max_steps,
           .rules = device_.CopyOf(builtin_->rules),
           .states = device_.CopyOf<std::byte>(builtin_->states),
           .episodes = device_.CopyOf<BuiltinMemory::Episode>(builtin_->episodes)};
}

void Stage::Store() const {
  if (!resident()) return;
  device_.Download(task_.states, builtin_->states);
  device_.Download(task_.episodes, builtin_->episodes);
  device_.queue().Wait();
}

void Stage::BeginRollout() {
  std::ranges::fill(cut_counts_, 0);
  if (resident()) environment_.CountSteps(rollout_.steps);
}

void Stage::StepResident() const {
  devices_.step_builtin(device_, builtin_->name, task_, rollout_);
}

void Stage::FetchActions() const {
  device_.Download(rollout_.exchange.chosen, Between(here_.chosen, here_.packing));
}

absl::Status Stage::Step() {
  const size_t envs = rollout_.envs();
  const size_t width = rollout_.width;
  ELIGO_RETURN_IF_ERROR(
      environment_.Step({.discrete = {here_.chosen, envs * rollout_.space.choices},
                         .continuous = {here_.amounts, envs * rollout_.space.dimensions}},
                        {.rewards = {here_.rewards, envs},
                         .endings = {here_.endings, envs},
                         .last_observations = last_observations_,
                         .next = {next_observations_, {here_.masks, mask_size_}}}));
  rows_.clear();
  for (size_t env = 0; env < envs; ++env)
    rows_.emplace_back(&next_observations_[env * width], width);
  for (size_t env = 0; env < envs; ++env) {
    if (here_.endings[env] != Ending::kTruncated) continue;
    here_.last_rows[env] = rows_.size();
    rows_.emplace_back(&last_observations_[env * width], width);
    if (++cut_counts_[env] > cuts_) cuts_ = std::min(2 * cuts_, rollout_.most_cuts);
  }
  Packing& packing = *here_.packing;
  for (const std::span<const float> row : rows_) Widen(row, packing);
  for (size_t i = 0; i < rows_.size(); ++i) {
    Pack(rows_[i], packing, here_.rows + i * packing.row_bytes());
  }
  return absl::OkStatus();
}

void Stage::SendAnswer() const {
  device_.Upload(Between(here_.packing, here_.rows + rows_.size() * here_.packing->row_bytes()),
                 rollout_.exchange.packing);
}

}  // namespace eligo::device
