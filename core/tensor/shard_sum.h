// Gradients are added along one fixed binary tree over shard indexes, so the sum has the same bits
// however the shards are dealt, and a worker can add its own subtrees before sending.
//
//              [0, 7)
//        [0, 4)        [4, 7)
//    [0, 2) [2, 4)  [4, 6)  6
#pragma once

#include <map>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "core/tensor/tensor_list.h"

namespace eligo {

// The shards [first, first + count).
struct Subtree {
  int first = 0;
  int count = 1;

  bool operator==(const Subtree&) const = default;
};

// The largest subtrees that ascending `shards` fill, from left to right, in a job of `total`
// shards.
std::vector<Subtree> Subtrees(std::span<const int> shards, int total);

class ShardSum {
 public:
  explicit ShardSum(int total) : total_(total) {}

  // Takes the sum of a subtree that overlaps none taken before, in any order.
  absl::Status Add(Subtree subtree, TensorList sum);

  // Returns the sums of the largest subtrees that are full, from left to right, and starts afresh.
  std::vector<TensorList> Take();

 private:
  struct Part {
    int count;
    TensorList sum;
  };

  int total_;
  std::map<int, Part> parts_;  // By first shard.
};

}  // namespace eligo
