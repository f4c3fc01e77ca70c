#include "worker/starting/reordering.h"

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "worker/model/errors.h"

namespace eligo {
namespace {

// How it moves the values within each block of that size, if it moves them alike in all.
std::optional<Permutation> WithinBlocks(const Permutation& places, int64_t block) {
  if (places.empty()) return places;
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    if (places[i] != i - i % block + places[i % block]) return std::nullopt;
  }
  // The first block's places are then its own, since no two values share one.
  return Permutation(places.begin(), places.begin() + block);
}

int64_t SizeFrom(const Shape& shape, size_t axis) {
  return ElementCount(std::span(shape).subspan(axis));
}

// Goes through the nodes, and finds where each value of a node's result was before.
class OrderFollower {
 public:
  OrderFollower(const Graph& before, const Graph& now) : before_(before), now_(now) {}

  absl::Status Run(const Permutation& observation, TensorList& parameters) {
    results_ = {observation};
    while (results_.size() < now_.nodes.size()) {
      std::optional<Permutation> result =
          std::visit([this](const auto& operation) { return Follow(operation); }, node().operation);
      if (!result) return Stuck(node());
      results_.push_back(Moves(*result) ? *std::move(result) : Permutation());
    }
    for (const int head : {now_.policy.front(), now_.value}) {
      if (!results_[head].empty()) return Stuck(now_.nodes[head]);
    }
    for (const auto& [entry, move] : moves_)
      ReorderTensor(parameters, entry, move.first, move.second);
    return absl::OkStatus();
  }

 private:
  // Nothing if the node cannot follow.
  using Result = std::optional<Permutation>;

  static absl::Status Stuck(const Node& node) {
    return ModelError("the observation's keys are in another order than the policy's, and the ",
                      node.kind, " ", Quoted(node.name),
                      " depends on their order; give the Dict space the policy's order");
  }

  const Node& node() const { return now_.nodes[results_.size()]; }
  const Permutation& input(size_t which = 0) const { return results_[node().inputs[which]]; }
  const Shape& input_shape(size_t which = 0) const {
    return now_.nodes[node().inputs[which]].shape;
  }

  // False if another node that has this tensor needs it otherwise.
  bool Move(int entry, const Permutation& places, int64_t run = 1) {
    const std::pair move(places, run);
    return entry == kNone || moves_.try_emplace(entry, move).first->second == move;
  }

  // Of a layer that mixes its input's features, and has a column of weights for each.
  Result MoveColumns() {
    const Result features = WithinBlocks(input(), input_shape().back());
    return features && Move(node().weight, *features) ? Result(Permutation()) : std::nullopt;
  }

  // Of one that keeps them apart, and has a run of weights and a bias for each.
  Result MoveRows(int64_t features, int64_t run) {
    const Result places = WithinBlocks(input(), features);
    if (!places || !Move(node().weight, *places, run) || !Move(node().bias, *places)) return {};
    Permutation result(places->empty() ? 0 : ElementCount(node().shape));
    for (int64_t i = 0; i < std::ssize(result); ++i) {
      result[i] = i - i % features + (*places)[i % features];
    }
    return result;
  }

  // Of an operation on the same place of each input.
  Result FollowAll() const {
    for (size_t i = 1; i < node().inputs.size(); ++i) {
      if (input(i) != input() || (!input().empty() && input_shape(i) != input_shape())) return {};
    }
    return input();
  }

  Result Follow(const op::Reshape&) const { return input(); }
  Result Follow(const op::Activation&) const { return input(); }
  Result Follow(const op::Clamp&) const { return input(); }
  Result Follow(const op::WeightedSum&) const { return FollowAll(); }
  Result Follow(const op::Multiply&) const { return FollowAll(); }
  Result Follow(const op::Linear&) { return MoveColumns(); }
  Result Follow(const op::Conv1d&) { return MoveColumns(); }
  Result Follow(const op::RowConv& conv) { return MoveRows(input_shape().back(), conv.kernel); }
  Result Follow(const op::LayerNorm& norm) {
    return MoveRows(SizeFrom(node().shape, node().shape.size() - norm.axes), 1);
  }

  Result Follow(const op::MinGru& gru) const {
    Permutation result(input(1).empty() ? 0 : ElementCount(node().shape));
    for (int64_t i = 0; i < std::ssize(result); ++i) {
      result[i] = i < gru.size ? i : gru.size + input(1)[i - gru.size];
    }
    return result;
  }

  Result Follow(const op::Concat& concat) const {
    const int64_t block = SizeFrom(node().shape, concat.axis);
    Permutation result(ElementCount(node().shape));
    for (int64_t first = 0, which = 0; first < block; ++which) {
      const int64_t own = SizeFrom(input_shape(which), concat.axis);
      const auto in_result = [&](int64_t i) { return i / own * block + first + i % own; };
      for (int64_t i = 0, size = ElementCount(input_shape(which)); i < size; ++i) {
        result[in_result(i)] = in_result(PlaceOf(input(which), i));
      }
      first += own;
    }
    return result;
  }

  // That of a named part begins elsewhere in the two graphs.
  Result Follow(const op::Slice& slice) const {
    const int64_t run = SizeFrom(node().shape, slice.axis + 1);
    const int64_t own = SizeFrom(node().shape, slice.axis);
    const int64_t block = SizeFrom(input_shape(), slice.axis);
    const int64_t start = std::get<op::Slice>(before_.nodes[results_.size()].operation).start;
    Permutation result(ElementCount(node().shape));
    for (int64_t i = 0; i < std::ssize(result); ++i) {
      const int64_t was = PlaceOf(input(), i / own * block + slice.start * run + i % own);
      const int64_t within = was % block - start * run;
      if (within < 0 || within >= own) return {};
      result[i] = was / block * own + within;
    }
    return result;
  }

  // Any other operation needs its input as it was.
  Result Follow(const auto& /*operation*/) const {
    const auto unmoved = [&](int input) { return results_[input].empty(); };
    return std::ranges::all_of(node().inputs, unmoved) ? Result(Permutation()) : std::nullopt;
  }

  const Graph& before_;
  const Graph& now_;
  std::vector<Permutation> results_;                      // By node, so far.
  std::map<int, std::pair<Permutation, int64_t>> moves_;  // By entry, with the run.
};

}  // namespace

void ReorderTensor(TensorList& parameters, int entry, const Permutation& places, int64_t run) {
  if (places.empty()) return;
  WithReal(parameters.manifest().type(), [&]<typename Real>(Real) {
    const std::span<Real> values = parameters.MutableValues<Real>(entry);
    const std::vector<Real> before(values.begin(), values.end());
    for (size_t first = 0; first < values.size(); first += places.size() * run) {
      for (size_t i = 0; i < places.size(); ++i) {
        std::copy_n(&before[first + places[i] * run], run, &values[first + i * run]);
      }
    }
  });
}

absl::Status FollowObservation(const Graph& before, const Graph& now,
                               const Permutation& observation, TensorList& parameters) {
  const auto alike = [](const Node& one, const Node& other) {
    return one.operation.index() == other.operation.index() && one.shape == other.shape;
  };
  if (!std::ranges::equal(before.nodes, now.nodes, alike)) {
    return ModelError("the observation's parts differ from the policy's in their order and shapes");
  }
  return OrderFollower(before, now).Run(observation, parameters);
}

}  // namespace eligo
