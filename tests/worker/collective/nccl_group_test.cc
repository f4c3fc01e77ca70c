// What a group that fails leaves in its process. tests/system/test_nccl.py has groups of several.
#include "worker/collective/nccl_group.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <iterator>
#include <thread>

#include "tests/support/fake_gpu/fake_device.h"
#include "tests/support/fake_gpu/fake_library.h"
#include "tests/support/status.h"

namespace eligo {
namespace {

class NcclGroup : public testing::Test {
 protected:
  // No other rank comes.
  absl::Status Lead(int ranks) {
    const absl::StatusOr<std::string> id = nccl->NewGroupId();
    if (!id.ok()) return id.status();
    const auto timeout = std::chrono::milliseconds(ranks == 1 ? 60'000 : 1);
    return nccl
        ->Join({.id = *id, .ranks = ranks, .piece_bytes = 8, .timeout = timeout, .abandon = &never})
        .status();
  }

  static int64_t Count(const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  }

  const std::atomic<bool> never = false;
  const std::unique_ptr<Collective> nccl = MakeNccl(0);
};

TEST_F(NcclGroup, LeavesNoErrorForTheNextLaunchWhenItCannotAllocate) {
  fake_device.has_memory = false;
  EXPECT_THAT(Lead(1), FailsWith("CUDA: out of memory"));
  fake_device.has_memory = true;
  FakeLibrary::Pools pools;
  EXPECT_NO_THROW(LaunchFakeKernel(FakeLibrary::MakeQueue(pools)->cuda_stream(), [] {}));
}

TEST_F(NcclGroup, GivesEveryRankTheBytesOfAllWhateverTheirSizes) {
  const std::vector<std::string> all = {"a", "", "longer than two of the pieces"};
  const std::string id = nccl->NewGroupId().value();
  std::vector<std::jthread> ranks(all.size());
  for (int rank = 0; rank < std::ssize(all); ++rank) {
    ranks[rank] = std::jthread([&, rank] {
      ASSERT_OK_AND_ASSIGN(const auto group,
                           nccl->Join({id, rank, 3, 8, std::chrono::minutes(1), &never}));
      for (int time = 0; time < 2; ++time) EXPECT_EQ(group->Gather(all[rank]).value(), all);
    });
  }
}

TEST_F(NcclGroup, FormsAnyNumberOfTimes) {
  for (int time = 0; time < 2 * kMostUnformedGroups; ++time) ASSERT_OK(Lead(1));
}

TEST_F(NcclGroup, LeaksABoundedNumberOfThreadsAndPortsWhenItNeverForms) {
  for (int time = 0; time < kMostUnformedGroups; ++time) {
    ASSERT_THAT(Lead(2), FailsWith("joining: it did not end within"));
  }
  const int64_t threads = Count("/proc/self/task");
  const int64_t files = Count("/proc/self/fd");
  EXPECT_GT(threads, kMostUnformedGroups);
  EXPECT_GT(files, kMostUnformedGroups);
  for (int time = 0; time < 10; ++time) EXPECT_THAT(Lead(2), FailsWith("and restart it"));
  EXPECT_LE(Count("/proc/self/task"), threads);
  EXPECT_LE(Count("/proc/self/fd"), files);
}

}  // namespace
}  // namespace eligo
