// Which element of one array each element of another is.
#pragma once

#include <cstdint>
#include <vector>

#include "worker/model/graph.h"

namespace eligo {

// For each element of an array, in row-major order, a place in another.
using Order = std::vector<int64_t>;

Order NaturalOrder(int64_t size);

// The offsets of an array's elements, given the stride of each axis.
Order StridedOrder(const Shape& shape, const std::vector<int64_t>& strides, int64_t start = 0);

// Those of an array in row-major order.
std::vector<int64_t> StridesOf(const Shape& shape);

// For each element of `shape`, the one of a smaller array that is broadcast to it.
Order BroadcastOrder(const Shape& smaller, const Shape& shape);

// For each element of the operation's result, the one of its input.
Order SourcesOf(const op::Permute& permute, const Shape& input);
Order SourcesOf(const op::Slice& slice, const Shape& input, const Shape& result);

// For each input of a Concat, where its elements go.
std::vector<Order> DestinationsOf(const Graph& graph, const Node& concat);

// `places` at each of the elements.
Order Composed(const Order& places, Order elements);

}  // namespace eligo
