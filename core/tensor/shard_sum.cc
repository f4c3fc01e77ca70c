#include "core/tensor/shard_sum.h"

#include <algorithm>
#include <bit>

#include "core/base/status_macros.h"

namespace eligo {

std::vector<Subtree> Subtrees(std::span<const int> shards, int total) {
  std::vector<Subtree> subtrees;
  while (!shards.empty()) {
    Subtree subtree{.first = shards.front()};
    for (int span = 2; subtree.first % span == 0 && span / 2 < total; span *= 2) {
      const int count = std::min(span, total - subtree.first);
      if (count > std::ssize(shards) || shards[count - 1] != subtree.first + count - 1) break;
      subtree.count = count;
    }
    subtrees.push_back(subtree);
    shards = shards.subspan(subtree.count);
  }
  return subtrees;
}

absl::Status ShardSum::Add(Subtree subtree, TensorList sum) {
  for (int span = std::bit_ceil<unsigned>(subtree.count); span < total_; span *= 2) {
    const int first = subtree.first ^ span;
    if (first >= total_) continue;  // At the tree's right edge, a node may have no sibling.
    const auto sibling = parts_.find(first);
    if (sibling == parts_.end() || sibling->second.count != std::min(span, total_ - first)) break;
    ELIGO_RETURN_IF_ERROR(sum.Add(sibling->second.sum));
    subtree = {std::min(first, subtree.first), subtree.count + sibling->second.count};
    parts_.erase(sibling);
  }
  parts_.emplace(subtree.first, Part{subtree.count, std::move(sum)});
  return absl::OkStatus();
}

std::vector<TensorList> ShardSum::Take() {
  std::vector<TensorList> sums;
  sums.reserve(parts_.size());
  for (auto& [first, part] : parts_) sums.push_back(std::move(part.sum));
  parts_.clear();
  return sums;
}

}  // namespace eligo
