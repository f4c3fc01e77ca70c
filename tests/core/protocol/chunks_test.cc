#include "core/protocol/chunks.h"

#include <vector>

#include "tests/core/lists.h"
#include "tests/support/status.h"

namespace eligo {
namespace {

std::vector<v1::TensorChunk> Cut(const std::vector<Buffer>& attachments) {
  std::vector<v1::TensorChunk> chunks;
  for (ChunkCutter cutter(attachments); cutter.Next(chunks.emplace_back());) {
  }
  return chunks;
}

TEST(Chunks, CarryAttachmentsOfAnySizesAndGiveTheirBudgetBack) {
  constexpr size_t kFull = kChunkBytes;
  ByteBudget budget(5 * kFull);
  ChunkJoiner joiner(budget);
  RandomStream random = TestStream(1);
  for (const std::vector<size_t>& sizes : std::vector<std::vector<size_t>>{
           {}, {0}, {0, 3, 0}, {kFull}, {kFull, 0, 1}, {kFull - 1, 2, kFull}, {5 * kFull}}) {
    std::vector<Buffer> attachments;
    size_t total = 0;
    for (const size_t size : sizes) {
      const auto bytes = attachments.emplace_back(Buffer::Zeros(size)).Mutable<uint8_t>();
      for (size_t i = 0; i < size; i += 509) bytes[size - 1 - i] = random.Bits32();
      total += size;
    }
    const std::vector<v1::TensorChunk> chunks = Cut(attachments);
    EXPECT_EQ(chunks.size(), std::max<size_t>(1, (total + kFull - 1) / kFull));
    for (const v1::TensorChunk& chunk : chunks) {
      EXPECT_LE(chunk.data().size(), kFull);
      ASSERT_OK_AND_ASSIGN(const auto joined, joiner.Add(&chunk == &chunks.front(), chunk));
      EXPECT_TRUE(&chunk == &chunks.back() ? joined == attachments : !joined) << total;
    }
  }
}

TEST(Chunks, AreRefusedOutOfPlaceOrPastTheBudget) {
  const std::vector<v1::TensorChunk> chunks = Cut({Buffer::Zeros(kChunkBytes + 1)});
  ByteBudget budget(2 * kChunkBytes);
  EXPECT_THAT(ChunkJoiner(budget).Add(false, chunks[1]), FailsWith("belongs to no message"));
  for (const bool first : {true, false}) {
    ChunkJoiner joiner(budget);
    ASSERT_OK(joiner.Add(true, chunks[0]));
    EXPECT_THAT(ChunkJoiner(budget).Add(true, chunks[0]), FailsWith("the limit of 2 MiB"));
    EXPECT_THAT(joiner.Add(first, chunks[0]), FailsWith(first ? "began before" : "holds more"));
  }
  v1::TensorChunk overflowing;
  overflowing.add_sizes(~uint64_t{0});
  overflowing.add_sizes(2);
  EXPECT_THAT(ChunkJoiner(budget).Add(true, overflowing), FailsWith("the limit"));
  EXPECT_TRUE(budget.TryTake(budget.limit()));
}

// The root of a file system with these control groups, and these files under /sys/fs/cgroup.
}  // namespace
}  // namespace eligo
