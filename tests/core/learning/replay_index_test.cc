#include "core/learning/replay_index.h"

#include <gtest/gtest.h>

#include <vector>

namespace eligo {
namespace {

// Of two shards, each with its begin and how many bytes are new.
absl::StatusOr<StoredReplay> Extended(const StoredReplay& stored, int64_t update,
                                      std::pair<int, int> first, std::pair<int, int> second) {
  const std::vector<ReplayNews> news = {{first.first, Buffer::Zeros(first.second)},
                                        {second.first, Buffer::Zeros(second.second)}};
  return ExtendReplay(stored.index, update, news);
}

TEST(ReplayIndex, NamesAPieceUntilEveryShardHasForgottenIt) {
  const StoredReplay one = Extended({}, 1, {0, 10}, {0, 12}).value();
  const StoredReplay two = Extended(one, 2, {10, 10}, {11, 10}).value();
  EXPECT_EQ(two.index.pieces_size(), 2);
  const StoredReplay three = Extended(two, 3, {50, 10}, {12, 1}).value();
  EXPECT_EQ(three.index.pieces(0).update(), 2);
  EXPECT_EQ(ReplayEnd(three.index, 0), 60);
  EXPECT_EQ(ReplayEnd(three.index, 1), 23);

  const StoredReplay again = Extended(three, 3, {50, 0}, {12, 0}).value();
  EXPECT_EQ(again.index.pieces_size(), 2);
  EXPECT_TRUE(again.unwritten.empty());
}

TEST(ReplayIndex, RefusesAShardThatRemembersWhatIsGone) {
  const StoredReplay one = Extended({}, 1, {5, 10}, {0, 10}).value();
  EXPECT_FALSE(Extended(one, 2, {4, 10}, {0, 10}).ok());
  EXPECT_FALSE(Extended(one, 1, {5, 10}, {0, 10}).ok());
  EXPECT_FALSE(Extended(one, 2, {-1, 10}, {0, 10}).ok());
}

}  // namespace
}  // namespace eligo
