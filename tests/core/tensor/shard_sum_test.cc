#include "core/tensor/shard_sum.h"

#include <ranges>
#include <vector>

#include "tests/core/lists.h"
#include "tests/support/status.h"

namespace eligo {
namespace {

TEST(Subtrees, AreTheLargestThatTheShardsFill) {
  using Trees = std::vector<Subtree>;
  EXPECT_EQ(Subtrees(std::vector{0, 1, 2, 3, 4, 5, 6}, 7), (Trees{{0, 7}}));
  EXPECT_EQ(Subtrees(std::vector{1, 2, 3, 4, 5, 6}, 7), (Trees{{1, 1}, {2, 2}, {4, 3}}));
  EXPECT_EQ(Subtrees(std::vector{0, 1, 2, 4, 5}, 7), (Trees{{0, 2}, {2, 1}, {4, 2}}));
}

// The definition: the left child holds the largest power of two that is less than the count.
TensorList TreeSum(std::span<const TensorList> lists) {
  if (lists.size() == 1) return lists.front();
  const size_t left = std::bit_floor(lists.size() - 1);
  TensorList sum = TreeSum(lists.first(left));
  EXPECT_OK(sum.Add(TreeSum(lists.subspan(left))));
  return sum;
}

// Deals the shards to workers at random. Each adds its own, and all arrive in any order.
std::vector<TensorList> SumOnWorkers(const std::vector<TensorList>& gradients, size_t workers,
                                     RandomStream& random) {
  const auto total = static_cast<int>(gradients.size());
  const auto shuffle = [&](auto& items) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[random.Bits32() % i]);
  };
  std::vector<std::vector<int>> dealt(workers);
  for (size_t worker = 0; const int shard : std::views::iota(0, total)) {
    if (random.Bits32() % 3 == 0) worker = random.Bits32() % workers;
    dealt[worker].push_back(shard);
  }
  std::vector<std::pair<Subtree, TensorList>> sent;
  for (std::vector<int>& shards : dealt) {
    const std::vector<Subtree> subtrees = Subtrees(shards, total);
    shuffle(shards);
    ShardSum own(total);
    for (const int shard : shards) EXPECT_OK(own.Add({shard, 1}, gradients[shard]));
    const std::vector<TensorList> sums = own.Take();
    EXPECT_EQ(sums.size(), subtrees.size());
    for (size_t i = 0; i < sums.size(); ++i) sent.emplace_back(subtrees.at(i), sums[i]);
  }
  shuffle(sent);
  ShardSum whole(total);
  for (const auto& [subtree, sum] : sent) EXPECT_OK(whole.Add(subtree, sum));
  return whole.Take();
}

TEST(ShardSum, HasTheSameBitsHoweverShardsAreDealtAndArrive) {
  int unlike_a_running_sum = 0;
  for (int seed = 0; seed < 400; ++seed) {
    RandomStream random = TestStream(seed);
    std::vector<TensorList> gradients(1 + seed % 40);
    for (TensorList& gradient : gradients) gradient = NormalList<float>({{"x", {16}}}, random);
    const TensorList expected = TreeSum(gradients);

    const std::vector<TensorList> sums = SumOnWorkers(gradients, 1 + seed % 7, random);
    ASSERT_EQ(sums.size(), 1) << seed;
    ASSERT_EQ(sums[0].buffer(), expected.buffer()) << seed;

    TensorList running = expected.ZerosLike();
    for (const TensorList& gradient : gradients) ASSERT_OK(running.Add(gradient));
    unlike_a_running_sum += running.buffer() == expected.buffer() ? 0 : 1;
  }
  EXPECT_GT(unlike_a_running_sum, 300);  // So the order does show in these numbers.
}

}  // namespace
}  // namespace eligo
