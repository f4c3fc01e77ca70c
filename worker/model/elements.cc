#include "worker/model/elements.h"

#include <numeric>
#include <span>
#include <utility>

namespace eligo {

Order NaturalOrder(int64_t size) {
  Order order(size);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

Order StridedOrder(const Shape& shape, const std::vector<int64_t>& strides, int64_t start) {
  Order order = {start};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Order longer;
    longer.reserve(order.size() * shape[axis]);
    for (const int64_t offset : order) {
      for (int64_t i = 0; i < shape[axis]; ++i) longer.push_back(offset + i * strides[axis]);
    }
    order = std::move(longer);
  }
  return order;
}

std::vector<int64_t> StridesOf(const Shape& shape) {
  std::vector<int64_t> strides(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    strides[axis] = ElementCount(std::span(shape).subspan(axis + 1));
  }
  return strides;
}

Order BroadcastOrder(const Shape& smaller, const Shape& shape) {
  std::vector<int64_t> strides = StridesOf(smaller);
  for (size_t axis = 0; axis < smaller.size(); ++axis) {
    if (smaller[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), shape.size() - smaller.size(), 0);
  return StridedOrder(shape, strides);
}

Order SourcesOf(const op::Permute& permute, const Shape& input) {
  return StridedOrder(Composed(input, permute.axes), Composed(StridesOf(input), permute.axes));
}

Order SourcesOf(const op::Slice& slice, const Shape& input, const Shape& result) {
  const std::vector<int64_t> strides = StridesOf(input);
  return StridedOrder(result, strides, slice.start * strides[slice.axis]);
}

std::vector<Order> DestinationsOf(const Graph& graph, const Node& concat) {
  const int axis = std::get<op::Concat>(concat.operation).axis;
  const std::vector<int64_t> strides = StridesOf(concat.shape);
  std::vector<Order> destinations;
  for (int64_t start = 0; const int input : concat.inputs) {
    const Shape& shape = graph.nodes[input].shape;
    destinations.push_back(StridedOrder(shape, strides, start));
    start += shape[axis] * strides[axis];
  }
  return destinations;
}

Order Composed(const Order& places, Order elements) {
  for (int64_t& element : elements) element = places[element];
  return elements;
}

}  // namespace eligo
