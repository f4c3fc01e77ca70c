#include "worker/export/onnx_policy.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/job/actions.h"
#include "core/job/wording.h"
#include "worker/envs/widths.h"
#include "worker/export/onnx_actor.h"
#include "worker/export/onnx_critics.h"
#include "worker/export/space_arrays.h"
#include "worker/model/soft_model.h"

namespace eligo {
namespace {

using onnx::kMaxFileBytes;
using onnx::Type;
using onnx::Value;

constexpr size_t kMaxOutlineBytes = size_t{1} << 20;

// The task's own, or else the one that its actions amount to.
v1::Space ActionSpaceOf(const v1::Task& task) {
  if (task.has_action_space()) return task.action_space();
  v1::Space space;
  space.set_dtype(task.has_discrete() ? "int64" : "float32");
  if (task.has_continuous()) {
    space.mutable_box()->add_shape(task.continuous().low_size());
  } else if (const int choices = task.discrete().sizes_size(); choices > 1) {
    space.mutable_multi_discrete()->add_shape(choices);
  } else {
    space.mutable_discrete();
  }
  return space;
}

absl::Status Misfit(std::string_view what) {
  return absl::InvalidArgumentError(absl::StrCat("its ", what, " does not fit its model"));
}

// Choices of several sizes are computed on as the rows of one grid, as wide as the largest.
class Choices {
 public:
  explicit Choices(Shape sizes) : sizes_(std::move(sizes)), width_(std::ranges::max(sizes_)) {}

  int64_t count() const { return std::ssize(sizes_); }
  int64_t width() const { return width_; }
  bool ragged() const { return std::ranges::min(sizes_) < width_; }

  // For each option, its cell of the grid.
  Shape Cells() const {
    Shape cells;
    for (int64_t row = 0; row < count(); ++row) {
      for (int64_t i = 0; i < sizes_[row]; ++i) cells.push_back(row * width_ + i);
    }
    return cells;
  }

  // For each cell, its option. A short row is filled with its first, which wins any tie.
  Shape Options() const {
    Shape options;
    for (int64_t first = 0; const int64_t size : sizes_) {
      for (int64_t i = 0; i < width_; ++i) options.push_back(first + (i < size ? i : 0));
      first += size;
    }
    return options;
  }

 private:
  Shape sizes_;
  int64_t width_;
};

// The greedy action, alone or with the options' probabilities; or a drawn one with its value.
enum class Outputs : uint8_t { kGreedy, kProbabilities, kSampling };

class Exporter {
 public:
  // Without weights, it makes the outline.
  Exporter(const v1::JobSpec& spec, const v1::Task& task, const Graph& graph,
           const Weights* weights, bool parts = false)
      : spec_(spec),
        task_(task),
        graph_(graph),
        weights_(weights),
        parts_(parts),
        real_(onnx::RealType(graph)) {}

  absl::StatusOr<std::string> Run(const std::map<std::string, std::string>& metadata,
                                  Outputs outputs = Outputs::kGreedy) {
    const bool sampling = outputs == Outputs::kSampling;
    ELIGO_ASSIGN_OR_RETURN(Value x, Observe());
    if (spec_.normalize().observations()) x = Normalize(x);
    const auto tensor = std::bind_front(&Exporter::TensorOf, this);
    std::vector<int> nodes = {graph_.policy.front()};
    if (sampling) nodes.push_back(graph_.policy.back());
    if (sampling && graph_.soft == nullptr) nodes.push_back(graph_.value);
    const std::vector<Value> heads = onnx::AddHeads(graph_, nodes, x, "state", tensor, out_);
    ELIGO_ASSIGN_OR_RETURN(const onnx::SoftAction action,
                           Act(sampling ? Perturb(heads[0], heads[1]) : heads[0]));
    if (sampling) {
      const Value value = graph_.soft == nullptr
                              ? heads[2]
                              : onnx::AddActionValue(*graph_.soft, task_, x, action, tensor, out_);
      out_.Output("value", out_.Reshape(value, {}), real_, {});
    }
    if (outputs == Outputs::kProbabilities && task_.has_discrete()) AddProbabilities();
    if (graph_.state_size > 0) {
      out_.Input("state", real_, {graph_.state_size});
      out_.Output("next_state", heads.back(), real_, {graph_.state_size});
    }
    return out_.Serialize(metadata);
  }

 private:
  Value TensorOf(int entry) {
    if (const auto known = tensors_.find(entry); known != tensors_.end()) return known->second;
    const TensorInfo& info = graph_.parameters[entry];
    std::optional<std::string_view> bytes;
    if (weights_ != nullptr) {
      bytes = weights_->parameters.Bytes(*weights_->parameters.manifest().Find(info.name));
    }
    return tensors_[entry] = out_.Tensor(info.name, real_, info.shape, bytes);
  }

  const Shape& observation_shape() const { return graph_.nodes.front().shape; }

  // The model's observation, before normalising. An export has zeros for the critic's own parts.
  absl::StatusOr<Value> Observe() {
    const v1::Space& space = task_.observation_space();
    const bool by_parts = parts_ && HasParts(space);
    const bool hides = weights_ != nullptr && !spec_.env().critic_only().empty();
    if (!by_parts && !hides && !space.has_discrete() && !space.has_multi_discrete()) {
      return AsReal(out_.Input("observation", Type::kFloat32, observation_shape()));
    }
    const std::vector<SpaceArray> arrays = ObservedArrays(spec_, task_, graph_.parameters);
    double width = 0;
    Columns flat;
    for (const SpaceArray& array : arrays) {
      width += array.Width();
      if (!array.critic_only) flat.size += array.Width();
    }
    if (frames() * width != graph_.observation_size()) return Misfit("observation space");
    if (hides && !by_parts) {
      Shape shape = observation_shape();
      shape.back() = flat.size;
      const Value given = AsReal(out_.Input("observation", Type::kFloat32, shape));
      flat.values = out_.Apply("Reshape", {given, out_.Integers({-1, flat.size})});
    }
    std::vector<Value> values;
    Shape gaps = {0};  // Before each of those, and after the last.
    for (const SpaceArray& array : arrays) {
      if (array.Width() == 0 || array.critic_only) {
        gaps.back() += array.Width();
        continue;
      }
      ELIGO_ASSIGN_OR_RETURN(const Value x,
                             flat.values.empty() ? ObserveArray(array) : Take(flat, array.Width()));
      values.push_back(out_.Apply("Reshape", {x, out_.Integers({-1, frames(), array.Width()})}));
      gaps.push_back(0);
    }
    for (size_t i = 0; i < values.size(); ++i) {
      const Shape pads = {0, 0, i == 0 ? gaps[0] : 0, 0, 0, gaps[i + 1]};
      if (pads != Shape(6)) values[i] = out_.Apply("Pad", {values[i], out_.Integers(pads)});
    }
    return out_.Reshape(
        values.size() > 1 ? out_.Apply("Concat", values, {{"axis", 2}}) : values.front(),
        observation_shape());
  }

  int64_t frames() const { return std::max(spec_.env().history(), 1); }
  Value AsReal(const Value& x) { return real_ == Type::kFloat32 ? x : out_.Cast(x, real_); }

  // Makes it an input, and returns its values for the model, frame after frame.
  absl::StatusOr<Value> ObserveArray(const SpaceArray& array) {
    if (!array.IsSound()) return Misfit("observation space");
    Shape shape = array.shape;
    if (spec_.env().has_history()) shape.insert(shape.begin(), frames());
    if (array.sizes.empty()) return AsReal(out_.Input(array.name, Type::kFloat32, shape));
    if (std::ranges::min(array.sizes) < 1) return Misfit("observation space");
    const Choices choices(array.sizes);
    ELIGO_RETURN_IF_ERROR(CheckGrid(choices));
    Value x = out_.Input(array.name, Type::kInt64, shape);
    x = out_.Apply("Sub", {out_.Reshape(x, {frames(), choices.count(), 1}),
                           out_.Integers(array.starts, {choices.count(), 1})});
    x = out_.Cast(out_.Apply("Equal", {x, out_.Range(choices.width())}), real_);
    if (!choices.ragged()) return x;
    x = out_.Reshape(x, {frames(), choices.count() * choices.width()});
    return out_.Apply("Gather", {x, out_.Integers(choices.Cells())}, {{"axis", 2}});
  }

  // The mean is taken off in two parts, so that in float32 one that is large beside its standard
  // deviation loses no digits.
  struct Scaling {
    Value coarse_mean;
    Value rest_of_mean;
    Value deviation;
    Value raw;  // True where an element is left as it is. Empty if none is.
  };

  Value Normalize(const Value& given) {
    if (weights_ != nullptr && CountRaw() == graph_.observation_size()) return given;
    const auto [coarse_mean, rest_of_mean, deviation, raw] =
        weights_ == nullptr ? ComputeScaling() : FoldScaling(weights_->normalizer.observations);
    Value x = out_.Apply("Sub", {out_.Apply("Sub", {given, coarse_mean}), rest_of_mean});
    x = out_.Apply("Clip", {out_.Apply("Div", {x, deviation}), out_.Real(real_, -kNormalizerClip),
                            out_.Real(real_, kNormalizerClip)});
    return raw.empty() ? x : out_.Apply("Where", {raw, given, x});
  }

  int64_t CountRaw() const {
    return std::ranges::count(weights_->normalizer.observations.variance(), Spread::kRawVariance);
  }
  Value IsRaw(const Value& variance) {
    return out_.Apply("Less", {variance, out_.Real(Type::kFloat64, 0)});
  }

  // As constants of the input's rank, since some runtimes get float64 and broadcasting wrong.
  Scaling FoldScaling(const Moments& moments) {
    std::vector<double> rest(moments.width());
    std::vector<double> deviation(moments.width());
    for (size_t i = 0; i < rest.size(); ++i) {
      const double mean = moments.mean()[i];
      rest[i] = real_ == Type::kFloat32 ? mean - static_cast<float>(mean) : 0;
      deviation[i] = ObservationUnit(moments[i], spec_.normalize().version());
    }
    Shape shape = observation_shape();
    shape.insert(shape.begin(), 1);
    return {out_.Reals(real_, moments.mean(), shape), out_.Reals(real_, rest, shape),
            out_.Reals(real_, deviation, shape),
            CountRaw() > 0 ? IsRaw(out_.Reals(Type::kFloat64, moments.variance(), shape)) : ""};
  }

  // The same from the float64 statistics, which are inputs of an outline.
  Scaling ComputeScaling() {
    const auto statistic = [&](std::string_view part) {
      const Value flat = out_.Tensor(absl::StrCat(kObservationMoments, part), Type::kFloat64,
                                     {graph_.observation_size()}, std::nullopt);
      return out_.Apply("Reshape", {flat, out_.Integers(observation_shape())});
    };
    const Value mean = statistic("mean");
    const Value coarse = out_.Cast(mean, real_);
    const Value rest = out_.Apply("Sub", {mean, out_.Cast(coarse, Type::kFloat64)});
    const Value variance = statistic("variance");
    if (spec_.normalize().version() == 1) {
      const Value epsilon = out_.Real(Type::kFloat64, kVersion1Epsilon);
      const Value deviation = out_.Apply("Sqrt", {out_.Apply("Add", {variance, epsilon})});
      return {coarse, out_.Cast(rest, real_), out_.Cast(deviation, real_), IsRaw(variance)};
    }
    const Value deviation = out_.Cast(out_.Apply("Sqrt", {variance}), real_);
    const Value varied = out_.Apply("Greater", {deviation, out_.Real(real_, 0)});
    return {coarse, out_.Cast(rest, real_),
            out_.Apply("Where", {varied, deviation, out_.Real(real_, HUGE_VAL)}), IsRaw(variance)};
  }

  // Some [batch, size] values, which are handed out from the left.
  struct Columns {
    Value values;
    int64_t size = 0;
    int64_t taken = 0;
  };

  Value Take(Columns& columns, int64_t count) {
    const int64_t first = std::exchange(columns.taken, columns.taken + count);
    if (count == columns.size) return columns.values;
    return out_.Apply("Slice", {columns.values, out_.Integers({first}),
                                out_.Integers({first + count}), out_.Integers({1})});
  }

  // The likeliest action of the result is a draw from the policy.
  Value Perturb(const Value& head, const Value& log_deviation) {
    const int64_t options = Widths(task_).options;
    const int64_t amounts = Widths(task_).amounts;
    Value noise = out_.Cast(out_.Input("noise", Type::kFloat32, {options + amounts}), real_);
    if (amounts > 0) {
      const Value padded = out_.Apply("Pad", {log_deviation, out_.Integers({0, options, 0, 0})});
      noise = out_.Apply("Mul", {noise, out_.Apply("Exp", {padded})});
    }
    return out_.Apply("Add", {head, noise});
  }

  // Adds the outputs, and returns the action as the model has it.
  absl::StatusOr<onnx::SoftAction> Act(const Value& head) {
    const Widths widths(task_);
    if (std::cmp_not_equal(ContinuousOf(task_).high_size(), widths.amounts)) {
      return Misfit("action space");
    }
    Columns outputs = {head, static_cast<int64_t>(widths.options + widths.amounts)};
    Columns choices = {.size = static_cast<int64_t>(widths.choices)};
    Columns amounts = {.size = static_cast<int64_t>(widths.amounts)};
    if (choices.size > 0) {
      ELIGO_ASSIGN_OR_RETURN(choices.values, Choose(Take(outputs, widths.options)));
    }
    onnx::SoftAction action = {.choices = choices.values};
    if (amounts.size > 0) {
      action.amounts = Take(outputs, amounts.size);
      if (graph_.soft != nullptr) action.amounts = out_.Apply("Tanh", {action.amounts});
      amounts.values = Bound(action.amounts);
    }
    for (const SpaceArray& array : ArraysOf(ActionSpaceOf(task_), "action", graph_.parameters)) {
      ELIGO_RETURN_IF_ERROR(AddOutput(array, array.is_box ? amounts : choices));
    }
    if (choices.taken != choices.size || amounts.taken != amounts.size)
      return Misfit("action space");
    return action;
  }

  absl::Status AddOutput(const SpaceArray& array, Columns& columns) {
    const int64_t count = ElementCount(array.shape);
    const std::optional<Type> type = onnx::FindType(array.dtype);
    if (!type || !array.IsSound() || count > columns.size - columns.taken) {
      return Misfit("action space");
    }
    Value action = Take(columns, count);
    if (std::ranges::any_of(array.starts, [](int64_t start) { return start != 0; })) {
      action = out_.Apply("Add", {action, out_.Integers(array.starts)});
    }
    if (array.is_box && !array.dtype.starts_with("float")) {
      action = out_.Apply("Round", {action});
    }
    out_.Output(array.name, out_.Cast(out_.Reshape(action, array.shape), *type), *type,
                array.shape);
    return absl::OkStatus();
  }

  // [batch, choices]: the first of each choice's largest legal logits.
  absl::StatusOr<Value> Choose(Value logits) {
    const Choices choices(Shape(task_.discrete().sizes().begin(), task_.discrete().sizes().end()));
    ELIGO_RETURN_IF_ERROR(CheckGrid(choices));
    if (task_.discrete().masked()) {
      const Value mask =
          out_.Input("mask", Type::kBool, {static_cast<int64_t>(Widths(task_).options)});
      const Value never = out_.Real(real_, -std::numeric_limits<double>::infinity());
      logits = out_.Apply("Where", {mask, logits, never});
    }
    legal_logits_ = logits;
    if (choices.ragged()) {
      logits = out_.Apply("Gather", {logits, out_.Integers(choices.Options())}, {{"axis", 1}});
    }
    return out_.Apply("ArgMax", {out_.Reshape(logits, {choices.count(), choices.width()})},
                      {{"axis", 2}, {"keepdims", 0}});
  }

  // Of each option, choice after choice.
  void AddProbabilities() {
    Columns logits = {legal_logits_, static_cast<int64_t>(Widths(task_).options)};
    std::vector<Value> parts;
    for (const int size : task_.discrete().sizes())
      parts.push_back(out_.Apply("Softmax", {Take(logits, size)}));
    const Value all = parts.size() > 1 ? out_.Apply("Concat", parts, {{"axis", 1}}) : parts.front();
    out_.Output("probabilities", all, real_, {logits.size});
  }

  // In float32, and finite even where the bounds are not.
  Value Bound(Value mean) {
    const std::vector<ActionUnits> units = ActionUnitsOf(task_, spec_.normalize());
    const auto each = [&](double ActionUnits::* part) {
      std::vector<double> values(units.size());
      std::ranges::transform(units, values.begin(), [&](const auto& one) { return one.*part; });
      return out_.Reals(real_, values, {std::ssize(values)});
    };
    if (spec_.normalize().actions()) {
      mean = out_.Apply("Mul", {mean, each(&ActionUnits::scale)});
      mean = out_.Apply("Add", {mean, each(&ActionUnits::centre)});
    }
    const Value below = out_.Apply("Min", {mean, each(&ActionUnits::high)});
    const Value within = out_.Apply("Max", {below, each(&ActionUnits::low)});
    return real_ == Type::kFloat32 ? within : out_.Cast(within, Type::kFloat32);
  }

  // An outline is made whenever a job is prepared, so it must stay quick.
  absl::Status CheckGrid(const Choices& choices) const {
    const int64_t limit =
        (weights_ == nullptr ? kMaxOutlineBytes : kMaxFileBytes) / sizeof(int64_t);
    if (!choices.ragged() || choices.count() * choices.width() <= limit) return absl::OkStatus();
    return absl::InvalidArgumentError(absl::StrCat("its ", Plural(choices.count(), "choice"),
                                                   " of up to ", Plural(choices.width(), "option"),
                                                   " would pass ONNX's limit of 2 GiB"));
  }

  const v1::JobSpec& spec_;
  const v1::Task& task_;
  const Graph& graph_;
  const Weights* weights_;
  const bool parts_;
  const Type real_;
  onnx::Graph out_;
  Value legal_logits_;
  std::map<int, Value> tensors_;  // By entry.
};

absl::Status CheckTensors(const Policy& policy, const Graph& graph) {
  const Manifest& stored = policy.weights.parameters.manifest();
  for (const TensorInfo& needed : graph.parameters.tensors()) {
    const std::optional<int> entry = stored.Find(needed.name);
    if (!entry || stored[*entry].shape != needed.shape) {
      return absl::InvalidArgumentError(absl::StrCat("it has no tensor ", Quoted(needed.name),
                                                     " of shape ", ShapeToString(needed.shape)));
    }
  }
  const int64_t width = policy.spec.normalize().observations() ? graph.observation_size() : 0;
  return policy.weights.normalizer.observations.width() == width ? absl::OkStatus()
                                                                 : Misfit("normaliser");
}

std::string Outline(const v1::JobSpec& spec, const v1::Task& task, const Graph& graph,
                    Outputs outputs) {
  size_t edges = 0;
  for (const Node& node : graph.nodes) edges += node.inputs.size();
  if (edges > kMaxOutlineBytes / 4) return "";  // Each takes at least four bytes.
  std::string outline = Exporter(spec, task, graph, nullptr).Run({}, outputs).value_or("");
  return outline.size() <= kMaxOutlineBytes ? outline : "";
}

}  // namespace

absl::StatusOr<std::string> ExportOnnx(const Policy& policy, bool parts) {
  ELIGO_ASSIGN_OR_RETURN(const Graph graph, BuildJobGraph(policy.spec, policy.task));
  ELIGO_RETURN_IF_ERROR(CheckTensors(policy, graph));
  std::map<std::string, std::string> metadata = {{"eligo.name", std::string(policy.spec.name())},
                                                 {"eligo.steps", absl::StrCat(policy.steps)}};
  if (policy.spec.env().has_history()) {
    metadata["eligo.history"] = absl::StrCat(policy.spec.env().history());
  }
  if (HasParts(policy.task.observation_space())) {
    metadata["eligo.observation"] =
        DescribeLayout(ObservedArrays(policy.spec, policy.task, graph.parameters));
  }
  // A game's best play may be mixed.
  const bool of_role = !policy.roles.empty();
  if (of_role) {
    const auto& agents = policy.roles[0].agents();
    metadata["eligo.agents"] =
        nlohmann::json(std::vector<std::string>(agents.begin(), agents.end())).dump();
  }
  return Exporter(policy.spec, policy.task, graph, &policy.weights, parts)
      .Run(metadata, of_role ? Outputs::kProbabilities : Outputs::kGreedy);
}

std::string OnnxOutline(const v1::JobSpec& spec, const v1::Task& task, const Graph& graph) {
  return Outline(spec, task, graph, Outputs::kGreedy);
}

std::string OnnxSamplingOutline(const v1::JobSpec& spec, const v1::Task& task, const Graph& graph) {
  return Outline(spec, task, graph, Outputs::kSampling);
}

}  // namespace eligo
