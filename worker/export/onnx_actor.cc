#include "worker/export/onnx_actor.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "worker/export/onnx_curves.h"

namespace eligo::onnx {
namespace {

Shape AfterBatch(Shape axes) {
  for (int64_t& axis : axes) ++axis;
  return axes;
}

// Each operation is one overload of Add. ONNX Runtime has no float64 kernel for Conv or
// AveragePool, so those are spelled out in operators that it has.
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
    const Value step =
        out_.Apply("Div", {change, Curves(real_, out_).OneOverSigmoid(part(Input(), 0))});
    next_states_.push_back(out_.Apply("Add", {before, step}));
    return out_.Apply("Concat", {next_states_.back(), Input(1)}, {{"axis", 1}});
  }

  Value ForEachSample(const Value& x) {
    const Value batch =
        out_.Apply("Gather", {out_.Apply("Shape", {results_.front()}), out_.Integers({0})});
    return out_.Apply(
        "Expand", {x, out_.Apply("Concat", {batch, out_.Integers(node_->shape)}, {{"axis", 0}})});
  }
  Value Add(op::Parameter) { return ForEachSample(Weight()); }
  Value Add(const op::Constant& constant) {
    return ForEachSample(out_.Reals(real_, constant.values, node_->shape));
  }

  Value Add(op::Activation activation) {
    return Curves(real_, out_).Apply(activation, Input(), node_->shape.size());
  }

  Value Add(op::Clamp clamp) {
    return out_.Apply("Min", {out_.Apply("Max", {Input(), Real(clamp.min)}), Real(clamp.max)});
  }

  Value Add(op::Where) {
    const Value holds = out_.Apply("Greater", {out_.Apply("Abs", {Aligned(0)}), Real(0)});
    return out_.Apply("Where", {holds, Aligned(1), Aligned(2)});
  }

  // In float64 it is no MatMul, for the same reason as in Affine.
  Value Add(op::MatMul) {
    if (real_ == Type::kFloat32) return out_.Apply("MatMul", {Aligned(0), Aligned(1)});
    const int64_t depth_axis = std::ssize(node_->shape);
    const Value terms =
        out_.Apply("Mul", {out_.Apply("Unsqueeze", {Aligned(0), out_.Integers({depth_axis + 1})}),
                           out_.Apply("Unsqueeze", {Aligned(1), out_.Integers({depth_axis - 1})})});
    return out_.Apply("ReduceSum", {terms, out_.Integers({depth_axis})}, {{"keepdims", 0}});
  }

  // ONNX's own gives NaN where all values are masked.
  Value Add(op::Softmax softmax) {
    const Shape axes = {softmax.axis + 1};
    const Value largest = out_.Apply("Max", {out_.Apply("ReduceMax", {Input()}, {{"axes", axes}}),
                                             Real(std::numeric_limits<float>::lowest())});
    const Value shares = out_.Apply("Exp", {out_.Apply("Sub", {Input(), largest})});
    const Value total = out_.Apply("ReduceSum", {shares, out_.Integers(axes)});
    return out_.Apply("Div", {shares, out_.Apply("Max", {total, Real(1)})});
  }

  Value Add(op::OneHot) {
    const Value last_axis = out_.Integers({std::ssize(node_->shape)});
    const Value index = out_.Apply("Unsqueeze", {out_.Cast(Input(), Type::kInt64), last_axis});
    const Value hot =
        out_.Cast(out_.Apply("Equal", {index, out_.Range(node_->shape.back())}), real_);
    return out_.Apply("Div", {hot, out_.Apply("ReduceSum", {hot, last_axis})});
  }

  Value Add(const op::Pool2d& pool) {
    const auto [top, left] = pool.padding;
    const bool maximum = pool.reduction == op::Reduction::kMax;
    std::vector<Attribute> window = {{"kernel_shape", Shape{pool.kernel[0], pool.kernel[1]}},
                                     {"strides", Shape{pool.stride[0], pool.stride[1]}},
                                     {"pads", Shape{top, left, top, left}}};
    if (maximum) return out_.Apply("MaxPool", {Input()}, window);
    window.push_back({"count_include_pad", 1});
    if (real_ == Type::kFloat32) return out_.Apply("AveragePool", {Input()}, window);
    const Shape& shape = node_->shape;
    Value x = out_.Apply("Pad", {Input(), out_.Integers({0, 0, top, left, 0, 0, top, left})});
    for (const int i : {1, 0}) x = Unfold(x, i + 1, shape[i + 1], pool.kernel[i], pool.stride[i]);
    return out_.Reshape(Mean(x, {2, 4}), shape);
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
    const Shape axes = AfterBatch(reduce.axes);
    const Value kept = reduce.reduction == op::Reduction::kSum
                           ? out_.Apply("ReduceSum", {Input(), out_.Integers(axes)})
                       : reduce.reduction == op::Reduction::kMean
                           ? Mean(Input(), reduce.axes)
                           : out_.Apply("ReduceMax", {Input()}, {{"axes", axes}});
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
