// Streams and graphs, on the library of tests/support/fake_gpu.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>
#include <stdexcept>
#include <thread>
#include <vector>

#include "tests/support/fake_gpu/fake_device.h"
#include "tests/support/fake_gpu/fake_library.h"
#include "tests/support/status.h"
#include "worker/device/cuda/open_gpu.h"

namespace eligo::device {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// Work that adds 1 on the device.
struct Counter {
  void Launch() {
    ++launches;
    LaunchFakeKernel(queue->cuda_stream(), [this] { ++count; });
  }
  void Repeat(int times) {
    for (int time = 0; time < times; ++time) queue->Repeat(0, [&] { Launch(); });
    queue->Wait();
  }

  int launches = 0;
  int count = 0;
  FakeLibrary::Pools pools;
  std::unique_ptr<Queue> queue = FakeLibrary::MakeQueue(pools);
};

class StreamQueue : public testing::Test {
 protected:
  void TearDown() override {
    counter.queue.reset();
    EXPECT_EQ(fake_device.graphs, 0);
    EXPECT_EQ(counter.pools.kept, 0);
    fake_device.dead = false;
    cudaGetLastError();
  }

  // Its capture goes wrong in that way, and then the queue must work as if new.
  void ExpectToSurvive(const std::function<void()>& in_capture, const char* error) {
    const auto work = [&] {
      if (counter.pools.open > 0) in_capture();
      counter.Launch();
    };
    EXPECT_THAT([&] { counter.queue->Repeat(0, work); },
                ThrowsMessage<std::exception>(HasSubstr(error)));
    EXPECT_EQ(counter.pools.open, 0);
    EXPECT_EQ(counter.pools.kept, 0);
    EXPECT_OK(Health());
    fake_device.has_room_for_graphs = true;
    counter.Repeat(3);
    EXPECT_EQ(counter.count, 4);
  }

  static absl::Status Health() {
    static const Gpu& gpu = *new Gpu(OpenGpu(0).value());
    return gpu.health();
  }

  Counter counter;
};

TEST_F(StreamQueue, DoesTheWorkOnceForEachRepeatAndCallsItOnlyTwice) {
  counter.Repeat(5);
  EXPECT_EQ(counter.count, 5);
  EXPECT_EQ(counter.launches, 2);
  EXPECT_EQ(counter.pools.open, 0);
  EXPECT_EQ(counter.pools.kept, 1);
}

TEST_F(StreamQueue, MakesNoGraphWithoutPools) {
  counter.pools.enabled = false;
  counter.Repeat(5);
  EXPECT_EQ(counter.count, 5);
  EXPECT_EQ(counter.launches, 5);
}

TEST_F(StreamQueue, HasAStreamOfItsOwnWhichALaterQueueUsesAgain) {
  const auto streams = [] {
    std::set<void*> all;
    for (const Counter& each : std::vector<Counter>(40)) all.insert(each.queue->cuda_stream());
    return all;
  };
  const std::set<void*> first = streams();
  EXPECT_EQ(first.size(), 40);
  EXPECT_EQ(streams(), first);
}

TEST_F(StreamQueue, ReportsTheCallThatInvalidatedACapture) {
  ExpectToSurvive([&] { counter.queue->Wait(); }, "not permitted in a capture");
}

TEST_F(StreamQueue, ReportsAnInvalidationThatTheWorkOverlooked) {
  ExpectToSurvive([&] { cudaStreamQuery(static_cast<cudaStream_t>(counter.queue->cuda_stream())); },
                  "an earlier error in the capture");
}

TEST_F(StreamQueue, KeepsNoPartOfAGraphWhoseWorkThrew) {
  ExpectToSurvive([] { throw std::bad_alloc(); }, "bad_alloc");
}

TEST_F(StreamQueue, ReportsThatThereIsNoMemoryForAGraph) {
  ExpectToSurvive([] { fake_device.has_room_for_graphs = false; }, "CUDA: out of memory");
}

TEST_F(StreamQueue, ReportsADeadContextAsDoesTheGpusHealth) {
  counter.Repeat(2);
  EXPECT_OK(Health());
  static_cast<cudaStream_t>(counter.queue->cuda_stream())->Enqueue([] { fake_device.dead = true; });
  EXPECT_THAT([&] { counter.Repeat(1); },
              ThrowsMessage<std::exception>(HasSubstr("an illegal address")));
  EXPECT_THAT(Health(), FailsWith("can no longer use its GPU: an illegal address"));
}

TEST_F(StreamQueue, IsMadeUsedAndDestroyedBesideOthers) {
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([] {
      for (int time = 0; time < 20; ++time) {
        Counter own;
        own.Repeat(3);
        EXPECT_EQ(own.count, 3);
      }
    });
  }
}

}  // namespace
}  // namespace eligo::device
