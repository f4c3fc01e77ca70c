#include "worker/model/observation_uses.h"

#include <algorithm>
#include <map>
#include <utility>
#include <variant>

#include "absl/strings/strip.h"
#include "core/base/status_macros.h"
#include "worker/model/elements.h"
#include "worker/model/errors.h"
#include "worker/model/model_inputs.h"
#include "worker/model/soft_model.h"

namespace eligo {
namespace {

// Following the elements takes memory for each.
constexpr int64_t kMostFollowed = int64_t{1} << 24;

// Follows each element through the operations that only move it, to its first real use.
class UseFollower {
 public:
  explicit UseFollower(std::vector<bool>& raw) : raw_(raw), leaders_(NaturalOrder(raw.size())) {}

  void Run(const Graph& graph) {
    graph_ = &graph;
    results_ = {{.sources = NaturalOrder(raw_.size()), .varies = true}};
    while (results_.size() < graph.nodes.size()) {
      Result result = {.learned = node().weight != kNone};
      bool follows = false;
      for (const int input : node().inputs) {
        result.varies |= results_[input].varies;
        result.learned |= results_[input].learned;
        follows |= !results_[input].sources.empty();
      }
      if (follows) {
        result.sources =
            std::visit([this](const auto& op) { return this->Follow(op); }, node().operation);
      }
      results_.push_back(std::move(result));
    }
  }

  // The same for all elements that meet the same weights.
  int64_t LeaderOf(int64_t element) {
    while (leaders_[element] != element) element = leaders_[element] = leaders_[leaders_[element]];
    return element;
  }

 private:
  struct Result {
    // For each value, the element of the observation that it is, or kNone. Empty if none is.
    Order sources;
    bool varies = false;   // With the observation.
    bool learned = false;  // It depends on a tensor.
  };

  const Node& node() const { return graph_->nodes[results_.size()]; }
  const Result& input(size_t which = 0) const { return results_[node().inputs[which]]; }
  const Shape& input_shape(size_t which = 0) const {
    return graph_->nodes[node().inputs[which]].shape;
  }

  // Leaves the elements of every input but that one as they are, and returns that one's.
  Order Compute(int passed = kNone) {
    for (int i = 0; i < std::ssize(node().inputs); ++i) {
      for (const int64_t element : input(i).sources) {
        if (i != passed && element != kNone) raw_[element] = true;
      }
    }
    if (passed == kNone || input(passed).sources.empty()) return {};
    return Composed(input(passed).sources, BroadcastOrder(input_shape(passed), node().shape));
  }

  // For a layer that does the same with all values of the input that have one index on that axis.
  Order Share(size_t axis) {
    const int64_t run = StridesOf(input_shape())[axis];
    Order firsts(input_shape()[axis], kNone);
    for (int64_t i = 0; const int64_t element : input().sources) {
      int64_t& first = firsts[i++ / run % std::ssize(firsts)];
      if (first == kNone) first = element;
      if (element != kNone) leaders_[LeaderOf(element)] = LeaderOf(first);
    }
    return {};
  }
  Order ShareColumns() { return Share(input_shape().size() - 1); }

  Order Move(const op::Reshape&) const { return input().sources; }
  Order Move(const op::Permute& permute) const {
    return Composed(input().sources, SourcesOf(permute, input_shape()));
  }
  Order Move(const op::Slice& slice) const {
    return Composed(input().sources, SourcesOf(slice, input_shape(), node().shape));
  }
  Order Move(const op::Concat&) const {
    Order sources(ElementCount(node().shape), kNone);
    for (size_t which = 0; const Order& places : DestinationsOf(*graph_, node())) {
      for (size_t i = 0; const int64_t element : input(which++).sources) {
        sources[places[i++]] = element;
      }
    }
    return sources;
  }

  Order Follow(const op::Linear&) { return ShareColumns(); }
  Order Follow(const op::Conv1d&) { return ShareColumns(); }
  Order Follow(const op::RowConv&) { return ShareColumns(); }
  Order Follow(const op::LayerNorm&) { return ShareColumns(); }
  Order Follow(const op::Conv2d&) { return Share(0); }
  static Order Follow(const op::MinGru&) { return {}; }

  // A sum with something learned is a layer too, as in a residual block.
  Order Follow(const op::WeightedSum&) {
    const auto learned = [&](int input) { return results_[input].learned; };
    return std::ranges::any_of(node().inputs, learned) ? Order() : Compute();
  }
  // These two may only blank out some rows of a set, whose values then go on.
  Order Follow(const op::Where&) {
    return Compute(!input(2).varies ? 1 : !input(1).varies ? 2 : kNone);
  }
  Order Follow(const op::Multiply&) {
    if (node().inputs.size() != 2) return Compute();
    const int larger = ElementCount(input_shape(1)) > ElementCount(input_shape(0)) ? 1 : 0;
    const bool by_rows = ElementCount(input_shape(1 - larger)) < ElementCount(input_shape(larger));
    return Compute(by_rows && input(1 - larger).varies ? larger : kNone);
  }
  Order Follow(const auto& operation) {
    if constexpr (requires { Move(operation); }) return Move(operation);
    return Compute();
  }

  std::vector<bool>& raw_;
  Order leaders_;
  const Graph* graph_ = nullptr;
  std::vector<Result> results_;  // By node, so far.
};

// In the order that a model sees them in.
Order ElementsOf(const ObservationPart& part, int64_t frames, int64_t size) {
  return StridedOrder({frames, ElementCount(part.shape)}, {size / frames, 1}, part.start);
}

absl::StatusOr<ObservationPart> FindNamed(const v1::Task& task, std::string_view name) {
  for (const ObservationPart& array : ObservationArrays(task)) {
    if (array.name() == name) return array;
  }
  if (!absl::ConsumePrefix(&name, absl::StrCat(kObservationName, ":"))) {
    return ModelError("has ", Quoted(name), "; write a part as \"observation:KEY\"");
  }
  return FindObservationPart(task, name);
}

// Gives the members, which are by element, their flags.
absl::Status ApplyMask(const v1::SetMask& mask, const v1::Task& task,
                       std::vector<ObservationUses::Member>& members, std::vector<bool>& raw) {
  const int64_t frames = CountFrames(task);
  ELIGO_ASSIGN_OR_RETURN(const ObservationPart set, FindNamed(task, mask.rows()));
  const Order elements = ElementsOf(set, frames, raw.size());
  const int64_t features = set.shape.back();
  const int64_t rows = std::ssize(elements) / features;
  Order flags;
  if (mask.has_part()) {
    ELIGO_ASSIGN_OR_RETURN(const ObservationPart part, FindNamed(task, mask.part()));
    flags = ElementsOf(part, frames, raw.size());
  } else if (mask.column() < features) {
    flags = Composed(elements, StridedOrder({rows}, {features}, mask.column()));
  }
  if (std::ssize(flags) != rows) {
    return ModelError("has ", flags.size(), " flags for the ", rows, " rows of ",
                      Quoted(mask.rows()));
  }
  for (int64_t i = 0; const int64_t element : elements) {
    members[element] = {element, flags[i++ / features], mask.absent() == 1};
  }
  for (const int64_t flag : flags) raw[flag] = true;
  return absl::OkStatus();
}

absl::Status FollowUses(const v1::JobSpec& spec, const v1::Task& task, const Graph& graph,
                        ObservationUses& uses) {
  UseFollower follower(uses.raw);
  follower.Run(graph);
  if (graph.soft != nullptr) follower.Run(graph.soft->features);
  std::vector<ObservationUses::Member> members(uses.raw.size());
  for (size_t i = 0; i < members.size(); ++i) members[i].element = i;
  for (const v1::SetMask& mask : spec.normalize().masks()) {
    const absl::Status status = ApplyMask(mask, task, members, uses.raw);
    if (!status.ok()) return ModelError("normalize.masks ", status.message());
  }
  std::map<int64_t, ObservationUses::Group> groups;
  for (const ObservationUses::Member& member : members) {
    if (!uses.raw[member.element]) groups[follower.LeaderOf(member.element)].push_back(member);
  }
  for (auto& [leader, group] : groups) {
    if (group.size() > 1 || group.front().flag != kNone) uses.groups.push_back(std::move(group));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<ObservationUses> ObservationUses::Of(const v1::JobSpec& spec, const v1::Task& task,
                                                    const Graph& graph) {
  ObservationUses uses;
  if (!spec.normalize().observations()) return uses;
  const bool by_use = spec.normalize().by_use();
  const int64_t size = graph.observation_size();
  if (by_use && size > kMostFollowed) {
    return ModelError("normalize.by_use takes an observation of at most ", kMostFollowed,
                      " values, and this one has ", size);
  }
  if (by_use) uses.raw.resize(size);
  const int64_t frames = CountFrames(task);
  for (const ObservationPart& array : ObservationArrays(task)) {
    const bool raw = (by_use && !array.real) || (spec.model().convolve_images() &&
                                                 IsConvolved(array, spec.env().has_pettingzoo()));
    if (!raw) continue;
    uses.raw.resize(size);
    for (int64_t first = array.start; first < size; first += size / frames) {
      std::fill_n(uses.raw.begin() + first, ElementCount(array.shape), true);
    }
  }
  if (by_use) ELIGO_RETURN_IF_ERROR(FollowUses(spec, task, graph, uses));
  return uses;
}

}  // namespace eligo
