#include "tests/worker/backends/simd/reference.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numbers>
#include <span>
#include <stdexcept>
#include <variant>

#include "core/base/random.h"
#include "worker/network/trace_layout.h"

namespace eligo::simd {
namespace {

// One sample's forward pass, recorded number by number so that it can be differentiated. A number
// is an index into the record, whose first entries are the parameters.
class Tape {
 public:
  Tape(const Graph& graph, const TensorList& parameters, std::span<const float> observation)
      : graph_(graph), observation_(observation) {
    for (const float value : parameters.buffer().As<float>()) Record({value});
    zero_ = Constant(0);
    for (const Node& node : graph.nodes) {
      node_ = &node;
      std::vector<int> result(ElementCount(node.shape));
      for (int64_t i = 0; i < std::ssize(result); ++i) {
        result[i] = std::visit([&](const auto& kind) { return Element(kind, i); }, node.operation);
      }
      results_.push_back(std::move(result));
    }
    for (const int node : graph.policy) {
      outputs_[kActor].insert(outputs_[kActor].end(), results_[node].begin(), results_[node].end());
    }
    outputs_[kCritic] = results_[graph.value];
  }

  void AppendOutput(Head head, std::vector<double>& to) const {
    for (const int number : outputs_[head]) to.push_back(entries_[number].value);
  }

  // Of output_gradient·output, laid out as the parameters.
  std::vector<double> Gradient(Head head, std::span<const float> output_gradient) const {
    std::vector<double> gradient(entries_.size());
    for (size_t i = 0; i < outputs_[head].size(); ++i)
      gradient[outputs_[head][i]] += output_gradient[i];
    for (int number = entries_.size() - 1; number > zero_; --number) {
      const Entry& entry = entries_[number];
      for (int i = 0; i < 3; ++i) gradient[entry.inputs[i]] += entry.slopes[i] * gradient[number];
    }
    gradient.resize(zero_);
    return gradient;
  }

 private:
  struct Entry {
    double value;
    int inputs[3] = {};
    double slopes[3] = {};
  };

  int Record(const Entry& entry) {
    entries_.push_back(entry);
    return entries_.size() - 1;
  }
  double ValueOf(int number) const { return entries_[number].value; }
  int Constant(double value) { return Record({value}); }
  int MulAdd(int a, int b, int c) {
    return Record({ValueOf(a) * ValueOf(b) + ValueOf(c), {a, b, c}, {ValueOf(b), ValueOf(a), 1}});
  }

  const Shape& InputShape() const { return graph_.nodes[node_->inputs[0]].shape; }
  int Input(int64_t i) const { return results_[node_->inputs[0]][i]; }
  int Weight(int64_t i) const { return graph_.parameters.offset(node_->weight) + i; }
  int Bias(int64_t i) const {
    return node_->bias == kNone ? zero_ : graph_.parameters.offset(node_->bias) + i;
  }

  // Element i of the node's result.

  int Element(op::Observation /*unused*/, int64_t i) { return Constant(observation_[i]); }
  int Element(op::Reshape /*unused*/, int64_t i) { return Input(i); }
  int Element(op::Parameter /*unused*/, int64_t i) { return Weight(i); }

  static int Element(op::BatchNorm /*unused*/, int64_t /*unused*/) {
    throw std::logic_error("a batch norm is not of one sample");
  }
  static int Element(const op::MinGru& /*unused*/, int64_t /*unused*/) {
    throw std::logic_error("a tape is of one step; rule_test.cc checks min_gru");
  }

  int Element(const op::Permute& permute, int64_t i) {
    int64_t from = 0;
    for (int axis = permute.axes.size() - 1; axis >= 0; i /= node_->shape[axis--]) {
      from += i % node_->shape[axis] *
              ElementCount(std::span(InputShape()).subspan(permute.axes[axis] + 1));
    }
    return Input(from);
  }

  int Dot(int64_t out, int64_t start, int64_t size) {
    int sum = Bias(out);
    for (int64_t k = 0; k < size; ++k) sum = MulAdd(Weight(out * size + k), Input(start + k), sum);
    return sum;
  }

  int Element(op::Linear /*unused*/, int64_t i) {
    const int64_t in = InputShape().back();
    return Dot(i % node_->shape.back(), i / node_->shape.back() * in, in);
  }

  int Element(const op::Conv1d& conv, int64_t i) {
    const int64_t features = InputShape()[1];
    return Dot(i % node_->shape[1], i / node_->shape[1] * conv.stride * features,
               conv.kernel * features);
  }

  int Element(const op::RowConv& conv, int64_t i) {
    const int64_t features = InputShape()[1];
    const int64_t feature = i % features;
    int sum = Bias(feature);
    for (int tap = 0; tap < conv.kernel; ++tap) {
      const int64_t frame = i / features * conv.stride + tap - conv.padding;
      if (frame < 0 || frame >= InputShape()[0]) continue;
      sum = MulAdd(Weight(feature * conv.kernel + tap), Input(frame * features + feature), sum);
    }
    return sum;
  }

  int Element(const op::Conv2d& conv, int64_t i) {
    const Shape& in = InputShape();
    const Shape& shape = node_->shape;
    const int64_t out = i / (shape[1] * shape[2]);
    int64_t weight = out * in[0] * conv.kernel[0] * conv.kernel[1];
    int sum = Bias(out);
    for (int64_t channel = 0; channel < in[0]; ++channel) {
      for (int dy = 0; dy < conv.kernel[0]; ++dy) {
        for (int dx = 0; dx < conv.kernel[1]; ++dx, ++weight) {
          const int64_t y = i / shape[2] % shape[1] * conv.stride[0] + dy - conv.padding_before[0];
          const int64_t x = i % shape[2] * conv.stride[1] + dx - conv.padding_before[1];
          if (y < 0 || y >= in[1] || x < 0 || x >= in[2]) continue;
          sum = MulAdd(Weight(weight), Input((channel * in[1] + y) * in[2] + x), sum);
        }
      }
    }
    return sum;
  }

  int Element(const op::LayerNorm& norm, int64_t i) {
    const int64_t size = ElementCount(std::span(node_->shape).last(norm.axes));
    if (i % size == 0) {
      int minus_mean = zero_;
      for (int64_t k = 0; k < size; ++k) {
        minus_mean = MulAdd(Constant(-1.0 / size), Input(i + k), minus_mean);
      }
      centered_.clear();
      int squares = zero_;
      for (int64_t k = 0; k < size; ++k) {
        centered_.push_back(MulAdd(Constant(1), Input(i + k), minus_mean));
        squares = MulAdd(centered_[k], centered_[k], squares);
      }
      const double factor = 1 / std::sqrt(ValueOf(squares) / size + norm.epsilon);
      factor_ = Record({factor, {squares}, {-0.5 * factor * factor * factor / size}});
    }
    const int standard = MulAdd(centered_[i % size], factor_, zero_);
    return node_->weight == kNone ? standard : MulAdd(standard, Weight(i % size), Bias(i % size));
  }

  int Element(op::Activation kind, int64_t i) {
    const double x = ValueOf(Input(i));
    const auto result = [&](double y, double slope) { return Record({y, {Input(i)}, {slope}}); };
    switch (kind) {
      case op::Activation::kTanh:
        return result(std::tanh(x), 1 / (std::cosh(x) * std::cosh(x)));
      case op::Activation::kSigmoid:
        return result(1 / (1 + std::exp(-x)), 1 / (2 + 2 * std::cosh(x)));
      case op::Activation::kRelu:
        return x > 0 ? result(x, 1) : result(0, 0);
      case op::Activation::kLeakyRelu:
        return x > 0 ? result(x, 1) : result(op::kLeakySlope * x, op::kLeakySlope);
      case op::Activation::kElu:
        return x > 0 ? result(x, 1) : result(std::expm1(x), std::exp(x));
      case op::Activation::kSilu:
        return MulAdd(Input(i), Element(op::Activation::kSigmoid, i), zero_);
      case op::Activation::kSoftplus:
        return result(std::log1p(std::exp(x)), 1 / (1 + std::exp(-x)));
      case op::Activation::kExp:
        return result(std::exp(x), std::exp(x));
      case op::Activation::kGelu:
        break;
      default:
        throw std::logic_error("rule_test.cc checks the other functions");
    }
    const double below = std::erfc(-x / std::numbers::sqrt2) / 2;
    return result(x * below, below + x * std::exp(-x * x / 2) / std::sqrt(2 * std::numbers::pi));
  }

  // Of stacks that are equally high.
  int Element(op::MatMul /*unused*/, int64_t i) {
    const int64_t depth = InputShape().back();
    const int64_t columns = node_->shape.back();
    const int64_t first = i / (node_->shape.end()[-2] * columns) * depth * columns + i % columns;
    int sum = zero_;
    for (int64_t k = 0; k < depth; ++k) {
      sum = MulAdd(Input(i / columns * depth + k), results_[node_->inputs[1]][first + k * columns],
                   sum);
    }
    return sum;
  }

  // Over the last axis.
  int Element(op::Softmax /*unused*/, int64_t i) {
    const int64_t size = node_->shape.back();
    if (i % size == 0) {
      int sum = zero_;
      for (int64_t k = 0; k < size; ++k) {
        sum = MulAdd(Constant(1), Element(op::Activation::kExp, i + k), sum);
      }
      factor_ = Record({1 / ValueOf(sum), {sum}, {-1 / (ValueOf(sum) * ValueOf(sum))}});
    }
    return MulAdd(Element(op::Activation::kExp, i), factor_, zero_);
  }

  // Without padding.
  int Element(const op::Pool2d& pool, int64_t i) {
    const Shape& in = InputShape();
    const Shape& shape = node_->shape;
    const int64_t top =
        i / (shape[1] * shape[2]) * in[1] + i / shape[2] % shape[1] * pool.stride[0];
    const int64_t corner = top * in[2] + i % shape[2] * pool.stride[1];
    const int count = pool.kernel[0] * pool.kernel[1];
    int largest = Input(corner);
    int mean = zero_;
    for (int k = 0; k < count; ++k) {
      const int x = Input(corner + k / pool.kernel[1] * in[2] + k % pool.kernel[1]);
      if (ValueOf(x) > ValueOf(largest)) largest = x;
      mean = MulAdd(Constant(1.0 / count), x, mean);
    }
    return pool.reduction == op::Reduction::kMax ? largest : mean;
  }

  template <typename Other>
  int Element(const Other& /*unused*/, int64_t /*unused*/) {
    std::abort();
  }

  const Graph& graph_;
  std::span<const float> observation_;
  std::vector<Entry> entries_;
  int zero_;
  std::vector<std::vector<int>> results_;
  std::array<std::vector<int>, kHeads> outputs_;
  const Node* node_ = nullptr;
  std::vector<int> centered_;  // Of the layer norm's current group.
  int factor_ = 0;
};

class Simulation {
 public:
  Simulation(const Graph& graph, const BackendConfig& config)
      : graph_(graph),
        config_(config),
        decay_{0.9, config.equal_decay ? 0.9 : 0.6},
        traces_(config.envs, {Zeros(), Zeros()}) {}

  Rollout Next() {
    const int64_t samples = int64_t{config_.steps} * config_.envs;
    Rollout rollout = {.parameters = RandomParameters(),
                       .observations = Normals(samples * graph_.observation_size())};
    const int64_t extras = std::array<int64_t, 3>{samples + config_.envs, 0, config_.envs}[turn_];
    turn_ = (turn_ + 1) % 3;
    rollout.extra_observations = Normals(extras * graph_.observation_size());
    for (int64_t i = 0; i < extras; ++i) {
      Run(rollout, rollout.extra_observations, i).AppendOutput(kCritic, rollout.extra_values);
    }
    // These and the output_gradient lean one way. Otherwise the gradient of a one-value tensor is a
    // sum that can cancel, and its relative error is a matter of luck.
    const std::vector<float> td_errors = Normals(samples, 1.5);
    std::vector<bool> ended(samples);
    for (int64_t i = 0; i < samples; ++i) ended[i] = random_.Uniform() < 0.4 / config_.steps;
    rollout.terms = {Weigh(kActor, td_errors, ended), Weigh(kCritic, td_errors, ended)};

    std::vector<double> gradient = Zeros();
    for (int64_t i = 0; i < samples; ++i) {
      const Tape tape = Run(rollout, rollout.observations, i);
      tape.AppendOutput(kActor, rollout.policy);
      tape.AppendOutput(kCritic, rollout.values);
      for (const Head head : {kActor, kCritic}) {
        const std::vector<double> term = tape.Gradient(
            head, std::span(rollout.terms[head].output_gradient).subspan(i * SizeOf(head)));
        std::vector<double>& trace = traces_[i % config_.envs][head];
        const bool cut = ended[i] || (!config_.carry_traces && i >= samples - config_.envs);
        for (size_t k = 0; k < trace.size(); ++k) {
          trace[k] += term[k];
          gradient[k] += td_errors[i] * trace[k];
          trace[k] *= cut ? 0 : decay_[head];
        }
      }
    }
    Report(gradient, rollout);
    return rollout;
  }

 private:
  std::vector<double> Zeros() const { return std::vector<double>(graph_.parameters.total_size()); }
  int64_t SizeOf(Head head) const { return head == kActor ? graph_.policy_size() : 1; }

  std::vector<float> Normals(int64_t count, double mean = 0) {
    std::vector<float> values(count);
    for (float& value : values) value = mean + random_.Normal();
    return values;
  }

  TensorList RandomParameters() {
    TensorList parameters = TensorList::Zeros(graph_.parameters);
    for (int entry = 0; entry < graph_.parameters.entries(); ++entry) {
      const double fan_in = ElementCount(std::span(graph_.parameters[entry].shape).subspan(1));
      for (float& value : parameters.MutableValues<float>(entry)) {
        value = random_.Normal() / std::sqrt(fan_in + 1);
      }
    }
    return parameters;
  }

  Tape Run(const Rollout& rollout, std::span<const float> observations, int64_t i) const {
    return {graph_, rollout.parameters, observations.subspan(i * graph_.observation_size())};
  }

  // A and W of docs/algorithm.md.
  Rollout::Terms Weigh(Head head, const std::vector<float>& td_errors,
                       const std::vector<bool>& ended) {
    const int64_t samples = std::ssize(td_errors);
    Rollout::Terms terms = {Normals(samples * SizeOf(head), 1.5), td_errors, td_errors};
    for (int64_t i = samples - 1; i >= 0; --i) {
      const int64_t next = i + config_.envs;
      const double rho = ended[i] ? 0 : decay_[head];
      if (next < samples) terms.gradient_coefficient[i] += rho * terms.gradient_coefficient[next];
      terms.carry_coefficient[i] = next < samples ? rho * terms.carry_coefficient[next] : rho;
    }
    return terms;
  }

  void Report(const std::vector<double>& gradient, Rollout& rollout) const {
    const TraceLayout layout = config_.layout(graph_);
    rollout.traces.resize(config_.envs * layout.size);
    for (int entry = 0; entry < graph_.gradient.entries(); ++entry) {
      for (int64_t k = 0; k < graph_.gradient.size(entry); ++k) {
        const int64_t from = graph_.parameters.offset(entry) + k;
        rollout.gradient.push_back(gradient[from]);
        for (const Head head : {kActor, kCritic}) {
          const int64_t offset = layout.offsets[entry][head];
          for (int env = 0; offset != kNone && env < config_.envs; ++env) {
            rollout.traces[env * layout.size + offset + k] += traces_[env][head][from];
          }
        }
      }
    }
  }

  const Graph& graph_;
  const BackendConfig& config_;
  std::array<double, kHeads> decay_;
  std::vector<std::array<std::vector<double>, kHeads>> traces_;  // By environment.
  RandomStream random_{1, Purpose::kDynamics, 0, 0};
  int turn_ = 0;
};

}  // namespace

std::vector<Rollout> RandomRollouts(const Graph& graph, const BackendConfig& config, int count) {
  Simulation simulation(graph, config);
  std::vector<Rollout> rollouts(count);
  for (Rollout& rollout : rollouts) rollout = simulation.Next();
  return rollouts;
}

}  // namespace eligo::simd
