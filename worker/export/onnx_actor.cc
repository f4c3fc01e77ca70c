#include "worker/export/onnx_actor.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

namespace eligo::onnx {
namespace {

Shape AfterBatch(Shape axes) {
  for (int64_t& axis : axes) ++axis;
  return axes;
}

// Each operation is one overload of Add. ONNX Runtime has no float64 kernel for Conv, Erf or
// LeakyRelu, so those are spelled out in operators that it has.
class Translator {
 public:
  Translator(const eligo::Graph& model, const Value& observation, Value state,
             const std::function<Value(int)>& tensor, Graph& out)
      : model_(model),
        real_(RealType(model)),
        state_(std::move(state)),
        make_tensor_(tensor),
        out_(out),
        tensors_(model.parameters.entries()),
        results_(model.nodes.size()) {
    results_.front() = observation;
  }

  std::vector<Value> Run(const std::vector<int>& heads) {
    const int last = std::ssize(model_.nodes) - 1;
    std::vector<bool> needed(last + 1);
    for (const int node : model_.recurrent) needed[node] = true;
    for (const int head : heads) needed[head] = true;
    for (int i = last; i > 0; --i) {
      for (const int input : model_.nodes[i].inputs) needed[input] = needed[input] || needed[i];
    }
    for (int i = 1; i <= last; ++i) {
      if (!needed[i]) continue;
      node_ = &model_.nodes[i];
      results_[i] = std::visit([this](const auto& op) { return Add(op); }, node_->operation);
    }
    std::vector<Value> values;
    values.reserve(heads.size());
    for (const int head : heads) values.push_back(results_[head]);
    if (!next_states_.empty()) values.push_back(out_.Apply("Concat", next_states_, {{"axis", 1}}));
    return values;
  }

 private:
  const Value& Input(size_t i = 0) const { return results_[node_->inputs[i]]; }
  const Shape& InputShape(size_t i = 0) const { return model_.nodes[node_->inputs[i]].shape; }
  Value Real(double value) { return out_.Real(real_, value); }

  const Value& Tensor(int entry) {
    if (tensors_[entry].empty()) tensors_[entry] = make_tensor_(entry);
    return tensors_[entry];
  }
  const Value& Weight() { return Tensor(node_->weight); }
  Value Biased(const Value& x) {
    return node_->bias == kNone ? x : out_.Apply("Add", {x, Tensor(node_->bias)});
  }
  // On each `inputs` values of x, for a result of that shape. It is no MatMul, since ONNX Runtime
  // fuses that with a Transpose into an operator that it lacks in float64.
  Value Affine(const Value& x, int64_t inputs, const Value& weight, Shape shape) {
    const Value rows = out_.Apply("Reshape", {x, out_.Integers({-1, inputs})});
    const Value product = out_.Apply("Gemm", WithBias({rows, weight}), {{"transB", 1}});
    shape.insert(shape.begin(), -1);
    return out_.Apply("Reshape", {product, out_.Integers(shape)});
  }
  std::vector<Value> WithBias(std::vector<Value> inputs) {
    if (node_->bias != kNone) inputs.push_back(Tensor(node_->bias));
    return inputs;
  }
  Value Permute(const Value& x, const Shape& axes) {
    Shape order = AfterBatch(axes);
    order.insert(order.begin(), 0);
    return out_.Apply("Transpose", {x}, {{"perm", order}});
  }
  Value Mean(const Value& x, const Shape& axes) {
    return out_.Apply("ReduceMean", {x}, {{"axes", AfterBatch(axes)}});
  }

  // Replaces an axis with [count, kernel]: the windows along it.
  Value Unfold(const Value& x, int axis, int64_t count, int kernel, int stride) {
    const Value starts = out_.Apply("Unsqueeze", {out_.Range(count, stride), out_.Integers({1})});
    return out_.Apply("Gather", {x, out_.Apply("Add", {starts, out_.Range(kernel)})},
                      {{"axis", axis + 1}});
  }

  // Input i with the result's rank, so that broadcasting leaves the batch alone.
  Value Aligned(size_t i) {
    Shape shape = InputShape(i);
    if (shape.size() == node_->shape.size()) return Input(i);
    shape.insert(shape.begin(), node_->shape.size() - shape.size(), 1);
    return out_.Reshape(Input(i), shape);
  }

  Value Add(op::Observation) { return results_.front(); }
  Value Add(op::Reshape) { return out_.Reshape(Input(), node_->shape); }
  Value Add(op::Linear) { return Affine(Input(), InputShape().back(), Weight(), node_->shape); }

  Value Add(const op::Conv1d& conv) {
    const Value patches = Unfold(Input(), 0, node_->shape[0], conv.kernel, conv.stride);
    return Affine(patches, conv.kernel * InputShape()[1], Weight(), node_->shape);
  }

  Value Add(const op::RowConv& conv) {
    const Value padded =
        out_.Apply("Pad", {Input(), out_.Integers({0, conv.padding, 0, 0, conv.padding, 0})});
    const Value patches = Unfold(padded, 0, node_->shape[0], conv.kernel, conv.stride);
    const Value products = out_.Apply("Mul", {patches, out_.Apply("Transpose", {Weight()})});
    return Biased(out_.Apply("ReduceSum", {products, out_.Integers({2})}, {{"keepdims", 0}}));
  }

  Value Add(const op::Conv2d& conv) {
    const auto [top, left] = conv.padding_before;
    const auto [bottom, right] = conv.padding_after;
    if (real_ == Type::kFloat32) {
      return out_.Apply("Conv", WithBias({Input(), Weight()}),
                        {{"kernel_shape", Shape{conv.kernel[0], conv.kernel[1]}},
                         {"strides", Shape{conv.stride[0], conv.stride[1]}},
                         {"pads", Shape{top, left, bottom, right}}});
    }
    const Shape& shape = node_->shape;
    Value x = out_.Apply("Pad", {Input(), out_.Integers({0, 0, top, left, 0, 0, bottom, right})});
    for (const int i : {1, 0}) x = Unfold(x, i + 1, shape[i + 1], conv.kernel[i], conv.stride[i]);
    // From [in, height', kernel height, width', kernel width] to [height', width', patch].
    const int64_t patch = InputShape()[0] * conv.kernel[0] * conv.kernel[1];
    x = Affine(Permute(x, {1, 3, 0, 2, 4}), patch, out_.Reshape(Weight(), {patch}),
               {shape[1], shape[2], shape[0]});
    return Permute(x, {2, 0, 1});
  }

  Value Add(const op::LayerNorm& norm) {
    Shape axes(norm.axes);
    std::iota(axes.begin(), axes.end(), std::ssize(node_->shape) - norm.axes);
    const Value centered = out_.Apply("Sub", {Input(), Mean(Input(), axes)});
    const Value variance = Mean(out_.Apply("Mul", {centered, centered}), axes);
    const Value deviation = out_.Apply("Sqrt", {out_.Apply("Add", {variance, Real(norm.epsilon)})});
    const Value x = out_.Apply("Div", {centered, deviation});
    return node_->weight == kNone ? x : Biased(out_.Apply("Mul", {x, Weight()}));
  }

  // With its running statistics.
  Value Add(op::BatchNorm) {
    const auto row = [&](int64_t i) {
      return out_.Apply("Gather", {Weight(), out_.Integers({i})});
    };
    const Value variance = out_.Apply("Add", {row(1), Real(op::kBatchNormEpsilon)});
    return Biased(
        out_.Apply("Div", {out_.Apply("Sub", {Input(), row(0)}), out_.Apply("Sqrt", {variance})}));
  }

  Value Add(const op::MinGru& gru) {
    const auto part = [&](const Value& x, int64_t start) {
      return out_.Apply("Slice", {x, out_.Integers({start}), out_.Integers({start + gru.size}),
                                  out_.Integers({1})});
    };
    const Value before = part(state_, gru.start);
    const Value change = out_.Apply("Sub", {part(Input(), gru.size), before});
    const Value step = out_.Apply("Div", {change, OneOverSigmoid(part(Input(), 0))});
    next_states_.push_back(out_.Apply("Add", {before, step}));
    return out_.Apply("Concat", {next_states_.back(), Input(1)}, {{"axis", 1}});
  }

  Value Add(op::Parameter) {
    const Value batch =
        out_.Apply("Gather", {out_.Apply("Shape", {results_.front()}), out_.Integers({0})});
    return out_.Apply(
        "Expand",
        {Weight(), out_.Apply("Concat", {batch, out_.Integers(node_->shape)}, {{"axis", 0}})});
  }

  Value Add(op::Activation activation) {
    switch (activation) {
      case op::Activation::kTanh:
        return out_.Apply("Tanh", {Input()});
      case op::Activation::kRelu:
        return out_.Apply("Relu", {Input()});
      case op::Activation::kLeakyRelu:
        return out_.Apply("Max", {Input(), out_.Apply("Mul", {Input(), Real(op::kLeakySlope)})});
      case op::Activation::kGelu:
        return out_.Apply("Mul", {Input(), NormalCdf(Input())});
      case op::Activation::kSigmoid:
        return Sigmoid(Input());
    }
    return {};
  }

  // ONNX Runtime fuses x·Sigmoid(x) into an operator that it lacks in float64.
  Value Sigmoid(const Value& x) {
    if (real_ == Type::kFloat32) return out_.Apply("Sigmoid", {x});
    return out_.Apply("Div", {Real(1), OneOverSigmoid(x)});
  }
  // Unlike the runtime's own sigmoid, it keeps its digits where that is near 0.
  Value OneOverSigmoid(const Value& x) {
    return out_.Apply("Add", {out_.Apply("Exp", {out_.Apply("Neg", {x})}), Real(1)});
  }

  // In float64 it is the Fourier series of Φ, which within ±kReach is exact to rounding:
  //
  //   Φ(x) = 1/2 + h·x/2π + Σ exp(−(n·h)²/2)·sin(n·h·x)/(n·π),   n = 1, 2, …
  //
  // Past ±kReach, Φ is within 1e-17 of 0 or 1, and so is all that the period 2π/h folds back.
  Value NormalCdf(const Value& x) {
    using std::numbers::pi;
    if (real_ == Type::kFloat32) {
      const Value erf = out_.Apply("Erf", {out_.Apply("Div", {x, Real(std::numbers::sqrt2)})});
      return out_.Apply("Mul", {out_.Apply("Add", {erf, Real(1)}), Real(0.5)});
    }
    constexpr double kReach = 8.5;
    constexpr double kStep = pi / kReach;
    constexpr int kTerms = 24;
    std::vector<double> frequencies;
    std::vector<double> amplitudes;
    for (int n = 1; n <= kTerms; ++n) {
      frequencies.push_back(n * kStep);
      amplitudes.push_back(std::exp(-n * kStep * n * kStep / 2) / (n * pi));
    }
    const Value near = out_.Apply("Clip", {x, Real(-kReach), Real(kReach)});
    const Value last_axis = out_.Integers({std::ssize(node_->shape) + 1});
    const Value angles = out_.Apply("Mul", {out_.Apply("Unsqueeze", {near, last_axis}),
                                            out_.Reals(real_, frequencies, {kTerms})});
    const Value waves =
        out_.Apply("Mul", {out_.Apply("Sin", {angles}), out_.Reals(real_, amplitudes, {kTerms})});
    const Value line = out_.Apply("Add", {out_.Apply("Div", {near, Real(2 * kReach)}), Real(0.5)});
    return out_.Apply("Add",
                      {line, out_.Apply("ReduceSum", {waves, last_axis}, {{"keepdims", 0}})});
  }

  Value Add(const op::WeightedSum& sum) {
    Value total;
    for (size_t i = 0; i < sum.weights.size(); ++i) {
      const Value term =
          sum.weights[i] == 1 ? Aligned(i) : out_.Apply("Mul", {Aligned(i), Real(sum.weights[i])});
      total = i == 0 ? term : out_.Apply("Add", {total, term});
    }
    return total;
  }

  Value Add(op::Multiply) {
    Value product = Aligned(0);
    for (size_t i = 1; i < node_->inputs.size(); ++i) {
      product = out_.Apply("Mul", {product, Aligned(i)});
    }
    return product;
  }

  Value Add(const op::Concat& concat) {
    std::vector<Value> inputs(node_->inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) inputs[i] = Input(i);
    return out_.Apply("Concat", inputs, {{"axis", concat.axis + 1}});
  }

  Value Add(const op::Slice& slice) {
    const int64_t end = slice.start + node_->shape[slice.axis];
    return out_.Apply("Slice", {Input(), out_.Integers({slice.start}), out_.Integers({end}),
                                out_.Integers({slice.axis + 1})});
  }

  Value Add(const op::Permute& permute) { return Permute(Input(), permute.axes); }

  Value Add(const op::Reduce& reduce) {
    const Value kept =
        reduce.mean ? Mean(Input(), reduce.axes)
                    : out_.Apply("ReduceSum", {Input(), out_.Integers(AfterBatch(reduce.axes))});
    return out_.Reshape(kept, node_->shape);
  }

  const eligo::Graph& model_;
  const Type real_;
  const Value state_;
  const std::function<Value(int)>& make_tensor_;
  Graph& out_;
  std::vector<Value> tensors_;      // By entry; empty until used.
  std::vector<Value> results_;      // By node.
  std::vector<Value> next_states_;  // Of each MinGru.
  const Node* node_ = nullptr;      // That is being added.
};

}  // namespace

Type RealType(const eligo::Graph& model) {
  return model.parameters.type() == DataType::kFloat32 ? Type::kFloat32 : Type::kFloat64;
}

std::vector<Value> AddHeads(const eligo::Graph& model, const std::vector<int>& heads,
                            const Value& observation, const Value& state,
                            const std::function<Value(int entry)>& tensor, Graph& out) {
  return Translator(model, observation, state, tensor, out).Run(heads);
}

}  // namespace eligo::onnx
