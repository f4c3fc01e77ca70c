#include "worker/envs/history.h"

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "worker/envs/saved_state.h"

namespace eligo {
namespace {

class History final : public Environment {
 public:
  History(std::unique_ptr<Environment> inner, int count, int length, bool repeats_last)
      : inner_(std::move(inner)),
        task_(inner_->task()),
        owner_(absl::StrCat("a history of ", length, " for ", count, " environments")),
        count_(count),
        repeats_last_(repeats_last) {
    task_.clear_observation_shape();
    task_.add_observation_shape(length);
    for (const int64_t size : inner_->task().observation_shape()) {
      task_.add_observation_shape(size);
      frame_size_ *= size;
    }
    stack_size_ = frame_size_ * length;
  }

  const v1::Task& task() const override { return task_; }
  std::span<const double> metrics(int env) const override { return inner_->metrics(env); }
  v1::Trial Survey() const override { return inner_->Survey(); }
  absl::StatusOr<Flaws> FindFlaws() override { return inner_->FindFlaws(); }

  absl::Status Start(const Observations& out) override {
    Allocate();
    ELIGO_RETURN_IF_ERROR(inner_->Start({frames_, out.masks}));
    for (size_t env = 0; env < count_; ++env) Begin(env);
    std::ranges::copy(stacks_, out.values.begin());
    return absl::OkStatus();
  }

  absl::Status Step(const Actions& actions, const Transitions& out) override {
    ELIGO_RETURN_IF_ERROR(inner_->Step(
        actions,
        {out.rewards, out.endings, last_frames_, {frames_, out.next.masks}, out.last_masks}));
    for (size_t env = 0; env < count_; ++env) {
      if (out.endings[env] == Ending::kNone) {
        Push(env, frames_);
      } else {
        if (!repeats_last_ || !EndsWith(env, last_frames_)) Push(env, last_frames_);
        std::ranges::copy(Stack(env), &out.last_observations[env * stack_size_]);
        Begin(env);
      }
    }
    std::ranges::copy(stacks_, out.next.values.begin());
    return absl::OkStatus();
  }

  std::string Save() const override {
    return PackState(owner_, {std::as_bytes(std::span(stacks_))}) + inner_->Save();
  }

  absl::Status Restore(std::string_view state, const Observations& out,
                       std::span<uint8_t> abandoned) override {
    Allocate();
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(stacks_));
    const std::string_view own = state.substr(0, PackedSize(bytes.size()));
    ELIGO_RETURN_IF_ERROR(UnpackState(own, owner_, {bytes}));
    ELIGO_RETURN_IF_ERROR(
        inner_->Restore(state.substr(own.size()), {frames_, out.masks}, abandoned));
    for (size_t env = 0; env < count_; ++env) {
      if (abandoned[env]) Begin(env);
    }
    std::ranges::copy(stacks_, out.values.begin());
    return absl::OkStatus();
  }

 private:
  void Allocate() {
    stacks_.resize(count_ * stack_size_);
    frames_.resize(count_ * frame_size_);
    last_frames_.resize(count_ * frame_size_);
  }

  std::span<float> Stack(size_t env) {
    return std::span(stacks_).subspan(env * stack_size_, stack_size_);
  }

  bool EndsWith(size_t env, std::span<const float> frames) {
    return std::ranges::equal(Stack(env).last(frame_size_),
                              frames.subspan(env * frame_size_, frame_size_));
  }

  // Drops the oldest frame, and adds this environment's row of `frames`.
  void Push(size_t env, std::span<const float> frames) {
    const std::span<float> stack = Stack(env);
    std::memmove(stack.data(), stack.data() + frame_size_,
                 (stack_size_ - frame_size_) * sizeof(float));
    std::ranges::copy(frames.subspan(env * frame_size_, frame_size_), stack.end() - frame_size_);
  }

  void Begin(size_t env) {
    std::ranges::fill(Stack(env), 0);
    Push(env, frames_);
  }

  std::unique_ptr<Environment> inner_;
  v1::Task task_;
  const std::string owner_;
  const size_t count_;
  const bool repeats_last_;
  size_t frame_size_ = 1;
  size_t stack_size_ = 0;
  std::vector<float> stacks_;       // [envs, length, frame size]
  std::vector<float> frames_;       // [envs, frame size], as the inner environments wrote them
  std::vector<float> last_frames_;  // The same, for the episodes that ended.
};

}  // namespace

std::unique_ptr<Environment> WithHistory(std::unique_ptr<Environment> inner, int count, int length,
                                         bool repeats_last) {
  return std::make_unique<History>(std::move(inner), count, length, repeats_last);
}

}  // namespace eligo
