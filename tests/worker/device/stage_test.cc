// What crosses between a device and environments on the host.
#include "worker/device/stage.h"

#include <cstring>
#include <deque>
#include <stdexcept>
#include <vector>

#include "tests/support/status.h"
#include "tests/worker/algorithms/scripted_environment.h"

namespace eligo::device {
namespace {

// It only has memory, and counts what it is sent.
class CountingDevice final : public Device {
 public:
  absl::Status Guard(absl::FunctionRef<void()> /*work*/) override { throw std::logic_error("no"); }
  Queue& queue() override { throw std::logic_error("no"); }
  Network& MakeNetwork(const Graph& /*graph*/, int /*sequences*/, int /*steps*/,
                       const TraceLayout& /*traces*/) override {
    throw std::logic_error("no");
  }
  void Launch(std::function<void(void*)> /*kernel*/) override { throw std::logic_error("no"); }

  int64_t uploaded = 0;

 private:
  void* AllocateBytes(int64_t bytes) override { return blocks_.emplace_back(bytes).data(); }
  void* PinnedBytes(int64_t bytes) override { return AllocateBytes(bytes); }
  void Copy(const void* from, void* to, int64_t bytes, bool up) override {
    std::memcpy(to, from, bytes);
    if (up) uploaded += bytes;
  }

  std::deque<std::vector<std::byte>> blocks_;
};

TEST(Stage, SendsAsBytesAllThatItCanAndLosesNothing) {
  constexpr int kEnvs = 3;
  constexpr int kWidth = 1001;
  constexpr int kOverhead = 80;  // The rewards, the endings and the like.
  std::vector<float> next(size_t{kEnvs} * kWidth);
  std::vector<float> last(next.size());
  for (size_t i = 0; i < next.size(); ++i) last[i] = 255 - (next[i] = i % 256);
  const Script script = {
      .task = DiscreteTask({kWidth}, {2}),
      .ending = [](int env, int) { return env == 1 ? Ending::kTruncated : Ending::kTerminated; },
      .tamper =
          [&](int, const Transitions& out) {
            std::ranges::copy(next, out.next.values.begin());
            std::ranges::copy(last, out.last_observations.begin());
          }};
  const EnvRange range = {.count = kEnvs};
  CheckedEnvironment environment("test", range, Scripted(script)({}, range).value());
  Rollout rollout = {.range = range, .steps = 8, .width = kWidth, .space = {.choices = 1}};
  CountingDevice device;
  const Devices devices = {};
  Stage stage(devices, device, environment, rollout);

  // The bytes of one observation. That of an episode which terminated is not needed.
  const auto step = [&] {
    device.uploaded = 0;
    EXPECT_OK(stage.Step());
    stage.SendAnswer();
    const Exchange& arrived = rollout.exchange;
    for (int i = 0; i < kEnvs * kWidth; ++i) {
      EXPECT_EQ(arrived.packing->At(arrived.rows, i / kWidth, i % kWidth), next[i]);
      if (i / kWidth != 1) continue;
      EXPECT_EQ(arrived.packing->At(arrived.rows, arrived.last_rows[1], i % kWidth), last[i]);
    }
    return (device.uploaded - kOverhead) / (kEnvs + 1);
  };
  EXPECT_NEAR(step(), kWidth, 8);
  next[2 * kWidth + 500] = 0.5;
  next[509] = 256;
  EXPECT_NEAR(step(), kWidth + 3 * 10, 8);
  last[kWidth] = -1;
  EXPECT_NEAR(step(), kWidth + 3 * 510, 8);
  next.back() = 1e30;
  EXPECT_NEAR(step(), 4 * kWidth, 8);
}

}  // namespace
}  // namespace eligo::device
