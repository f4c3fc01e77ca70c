// A batch of environments with the buffers that it writes into.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "core/base/random.h"
#include "tests/support/status.h"
#include "worker/envs/kinds/factory.h"

namespace eligo {

inline v1::EnvSpec Builtin(std::string_view name) {
  v1::EnvSpec spec;
  spec.set_builtin(name);
  return spec;
}

// What one environment showed at one step.
struct Frame {
  std::vector<float> observation;
  std::vector<uint8_t> mask;
  double reward = 0;
  Ending ending = Ending::kNone;
  std::vector<float> last_observation;  // Empty unless the episode ended.

  bool operator==(const Frame&) const = default;
};

class Player {
 public:
  // What every buffer of floats holds before a call, to show what the call left alone.
  static constexpr float kUnwritten = -12345;

  Player(const v1::EnvSpec& spec, const EnvRange& range)
      : Player(MakeEnvironment(spec, range).value(), range) {}

  Player(std::unique_ptr<Environment> environment, const EnvRange& range)
      : environment_(std::move(environment)), range_(range) {
    for (const int64_t size : task().observation_shape()) size_ *= size;
    if (task().discrete().masked()) options_ = task().discrete().sizes(0);
    Wipe();
  }

  const v1::Task& task() const { return environment_->task(); }
  std::string Save() const { return environment_->Save(); }
  const std::vector<uint8_t>& abandoned() const { return abandoned_; }

  absl::Status Start() { return environment_->Start({values_, masks_}); }

  absl::Status Restore(std::string_view state) {
    abandoned_.assign(range_.count, 7);
    return environment_->Restore(state, {values_, masks_}, abandoned_);
  }

  // One action for each environment, of either kind.
  absl::Status Step(const std::vector<float>& actions) {
    const std::vector<int32_t> choices(actions.begin(), actions.end());
    Wipe();
    return environment_->Step(
        task().has_discrete() ? Actions{.discrete = choices} : Actions{.continuous = actions},
        {rewards_, endings_, last_, {values_, masks_}});
  }

  // Legal actions that depend on `step` and on the environment's index in the job.
  std::vector<float> RandomActions(int step) const {
    std::vector<float> actions(range_.count);
    for (int env = 0; env < range_.count; ++env) {
      RandomStream random(0, Purpose::kAction, range_.first + env, step);
      if (task().has_continuous()) {
        actions[env] = random.Uniform(task().continuous().low(0), task().continuous().high(0));
        continue;
      }
      do {
        actions[env] = std::floor(random.Uniform(0, task().discrete().sizes(0)));
      } while (options_ > 0 && !frame(env).mask.at(actions[env]));
    }
    return actions;
  }

  // Plays the steps from `first` to before `end` at random. The result is by environment, then
  // step.
  std::vector<std::vector<Frame>> Play(int first, int end) {
    std::vector<std::vector<Frame>> frames(range_.count);
    for (int step = first; step < end; ++step) {
      EXPECT_OK(Step(RandomActions(step)));
      for (int env = 0; env < range_.count; ++env) frames[env].push_back(frame(env));
    }
    return frames;
  }

  Frame frame(int env) const {
    const auto row = [env]<typename T>(const std::vector<T>& all, size_t size) {
      return std::vector<T>(all.begin() + env * size, all.begin() + (env + 1) * size);
    };
    Frame frame = {row(values_, size_), row(masks_, options_), rewards_[env], endings_[env],
                   row(last_, size_)};
    if (frame.last_observation == std::vector(size_, kUnwritten)) frame.last_observation.clear();
    return frame;
  }

 private:
  void Wipe() {
    values_.assign(range_.count * size_, kUnwritten);
    last_ = values_;
    masks_.assign(range_.count * options_, 7);
    rewards_.assign(range_.count, kUnwritten);
    endings_.assign(range_.count, Ending::kNone);
  }

  std::unique_ptr<Environment> environment_;
  EnvRange range_;
  size_t size_ = 1;
  size_t options_ = 0;
  std::vector<float> values_;
  std::vector<float> last_;
  std::vector<uint8_t> masks_;
  std::vector<double> rewards_;
  std::vector<Ending> endings_;
  std::vector<uint8_t> abandoned_;
};

}  // namespace eligo
