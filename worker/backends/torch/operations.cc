#include "worker/backends/torch/operations.h"

#include <ATen/ops/addcmul.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/avg_pool2d_backward.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/max_pool2d_with_indices.h>
#include <ATen/ops/max_pool2d_with_indices_backward.h>
#include <ATen/ops/native_layer_norm.h>
#include <ATen/ops/native_layer_norm_backward.h>
#include <ATen/ops/unfold_backward.h>
#include <ATen/ops/where.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>
#include <utility>
#include <variant>

#include "worker/backends/torch/activations.h"
#include "worker/backends/torch/min_gru.h"

namespace eligo::torch_backend {
namespace {

using at::Tensor;
using Tensors = std::vector<Tensor>;

int64_t BatchOf(const Call& call) { return call.inputs.front().size(0); }
at::DimVector OutputShape(const Call& call) { return Batched(BatchOf(call), call.node->shape); }

// Each operation is a pair: Apply gives its output, and Back the errors at its inputs.

// These three have no inputs. The backend supplies their outputs.
Tensor Apply(op::Observation, Call& call) { return call.output; }
Tensors Back(op::Observation, const Call&, const Tensor&) { return {}; }
Tensor Apply(op::Parameter, Call& call) { return call.output; }
Tensors Back(op::Parameter, const Call&, const Tensor&) { return {}; }
Tensor Apply(const op::Constant&, Call& call) { return call.output; }
Tensors Back(const op::Constant&, const Call&, const Tensor&) { return {}; }

Tensor Apply(op::Reshape, Call& call) { return call.inputs[0].reshape(OutputShape(call)); }
Tensors Back(op::Reshape, const Call& call, const Tensor& error) {
  return {error.reshape(call.inputs[0].sizes())};
}

Tensor AsRows(const Tensor& x) { return x.dim() == 2 ? x : x.reshape({-1, x.size(-1)}); }

// The weight and bias on the last dimension of `patches`.
Tensor Affine(Call& call, const Tensor& patches) {
  call.patches = AsRows(patches);
  Tensor rows = call.bias.defined() ? at::addmm(call.bias, call.patches, call.weight.t())
                                    : call.patches.mm(call.weight.t());
  if (patches.dim() == 2) return rows;
  at::DimVector sizes(patches.sizes());
  sizes.back() = rows.size(1);
  return rows.view(sizes);
}

Tensor Apply(op::Linear, Call& call) { return Affine(call, call.inputs[0]); }
Tensors Back(op::Linear, const Call& call, const Tensor& error) {
  return {AsRows(error).mm(call.weight).view(call.inputs[0].sizes())};
}

// A patch of frames is a run of the flattened sequence.
Tensor Apply(const op::Conv1d& conv, Call& call) {
  const Tensor& x = call.inputs[0];
  const int64_t features = x.size(2);
  return Affine(
      call, x.flatten(1).unfold(1, conv.kernel * features, conv.stride * features).contiguous());
}
Tensors Back(const op::Conv1d& conv, const Call& call, const Tensor& error) {
  const Tensor& x = call.inputs[0];
  const int64_t features = x.size(2);
  return {at::unfold_backward(error.matmul(call.weight), {x.size(0), x.size(1) * features}, 1,
                              conv.kernel * features, conv.stride * features)
              .view(x.sizes())};
}

Tensor Apply(const op::RowConv& conv, Call& call) {
  // [batch, frames, features, kernel]
  call.patches = at::constant_pad_nd(call.inputs[0], {0, 0, conv.padding, conv.padding})
                     .unfold(1, conv.kernel, conv.stride);
  const Tensor y = call.patches.mul(call.weight).sum(3);
  return call.bias.defined() ? y.add_(call.bias) : y;
}
Tensors Back(const op::RowConv& conv, const Call& call, const Tensor& error) {
  const Tensor& x = call.inputs[0];
  const int64_t padded = x.size(1) + int64_t{2} * conv.padding;
  return {at::unfold_backward(error.unsqueeze(3).mul(call.weight), {x.size(0), padded, x.size(2)},
                              1, conv.kernel, conv.stride)
              .narrow(1, conv.padding, x.size(1))};
}

// Images are computed on as [batch, height, width, channels], where a row of a patch is one run of
// memory. Elementwise operations keep that order, so it is free from one convolution to the next.
Tensor ChannelsLast(const Tensor& image) { return image.permute({0, 2, 3, 1}); }
Tensor ChannelsFirst(const Tensor& image) { return image.permute({0, 3, 1, 2}); }

// The convolution's input with its padding, channels last and all zero, and the input's part of it.
std::pair<Tensor, Tensor> Canvas(const op::Conv2d& conv, const Tensor& x) {
  const auto [top, left] = conv.padding_before;
  const auto [bottom, right] = conv.padding_after;
  const Tensor canvas =
      x.new_zeros({x.size(0), x.size(2) + top + bottom, x.size(3) + left + right, x.size(1)});
  return {canvas, ChannelsFirst(canvas.narrow(1, top, x.size(2)).narrow(2, left, x.size(3)))};
}

// A view [batch, height', width', kernel height, kernel width·channels] of a contiguous canvas.
Tensor Windows(const op::Conv2d& conv, const Tensor& canvas) {
  const int64_t channels = canvas.size(3);
  return canvas.flatten(2)
      .unfold(1, conv.kernel[0], conv.stride[0])
      .unfold(2, conv.kernel[1] * channels, conv.stride[1] * channels);
}

Tensor Apply(const op::Conv2d& conv, Call& call) {
  const Tensor& x = call.inputs[0];
  Tensor canvas = ChannelsLast(x);
  if (conv.padding_after != std::array{0, 0}) {
    Tensor inside;
    std::tie(canvas, inside) = Canvas(conv, x);
    inside.copy_(x);
  }
  return ChannelsFirst(Affine(call, Windows(conv, canvas.contiguous()).contiguous().flatten(3)));
}
// Windows overlap, so they are added in rounds, each of windows that are a kernel apart.
Tensors Back(const op::Conv2d& conv, const Call& call, const Tensor& error) {
  const auto [canvas, inside] = Canvas(conv, call.inputs[0]);
  const Tensor windows = Windows(conv, canvas);
  const Tensor patches = AsRows(ChannelsLast(error)).mm(call.weight).view(windows.sizes());
  const auto rounds = [&](int axis) {
    return std::min<int64_t>((conv.kernel[axis] - 1) / conv.stride[axis] + 1,
                             windows.size(axis + 1));
  };
  for (int64_t row = 0; row < rounds(0); ++row) {
    const Tensor to = windows.slice(1, row, {}, rounds(0));
    const Tensor from = patches.slice(1, row, {}, rounds(0));
    for (int64_t column = 0; column < rounds(1); ++column) {
      to.slice(2, column, {}, rounds(1)).add_(from.slice(2, column, {}, rounds(1)));
    }
  }
  return {inside};
}

at::IntArrayRef NormalizedShape(const op::LayerNorm& norm, const Call& call) {
  const at::IntArrayRef shape = call.node->shape;
  return shape.slice(shape.size() - norm.axes);
}

Tensor Apply(const op::LayerNorm& norm, Call& call) {
  std::tie(call.patches, call.mean, call.inverse_deviation) =
      at::native_layer_norm(call.inputs[0], NormalizedShape(norm, call), {}, {}, norm.epsilon);
  return call.weight.defined() ? at::addcmul(call.bias, call.patches, call.weight) : call.patches;
}
Tensors Back(const op::LayerNorm& norm, const Call& call, const Tensor& error) {
  return {std::get<0>(at::native_layer_norm_backward(
      error.contiguous(), call.inputs[0], NormalizedShape(norm, call), call.mean,
      call.inverse_deviation, call.weight, call.bias, {true, false, false}))};
}

Tensor Apply(op::BatchNorm norm, Call& call) {
  const Tensor& x = call.inputs[0];
  call.mean = norm.from_batch ? x.mean(0) : call.weight[0];
  const Tensor centered = x.sub(call.mean);
  const Tensor variance = norm.from_batch ? centered.square().mean(0) : call.weight[1];
  call.inverse_deviation = variance.add(op::kBatchNormEpsilon).rsqrt();
  call.patches = centered.mul(call.inverse_deviation);
  return call.patches.add(call.bias);
}
Tensors Back(op::BatchNorm norm, const Call& call, const Tensor& error) {
  if (!norm.from_batch) return {error.mul(call.inverse_deviation)};
  const Tensor along = call.patches.mul(error.mul(call.patches).mean(0));
  return {error.sub(error.mean(0)).sub(along).mul(call.inverse_deviation)};
}

Tensor Apply(const op::MinGru&, Call& call) { return at::cat({Remember(call), call.inputs[1]}, 1); }
Tensors Back(const op::MinGru& gru, const Call& call, const Tensor& error) {
  return {RememberBackward(call, error.slice(1, 0, gru.size)).at_gates.flatten(0, 1),
          error.slice(1, gru.size)};
}

Tensor Apply(op::Activation activation, Call& call) {
  return CurveOf(activation).apply(call.inputs[0]);
}
Tensors Back(op::Activation activation, const Call& call, const Tensor& error) {
  return {CurveOf(activation).back(error, call.inputs[0], call.output)};
}

Tensor Apply(op::Clamp clamp, Call& call) { return call.inputs[0].clamp(clamp.min, clamp.max); }
Tensors Back(op::Clamp, const Call& call, const Tensor& error) {
  return {error.mul(call.inputs[0].eq(call.output))};
}

Tensor Apply(op::Softmax softmax, Call& call) {
  const Tensor& x = call.inputs[0];
  const int axis = softmax.axis + 1;
  return x.softmax(axis).masked_fill(x.amax(axis, /*keepdim=*/true).eq(-HUGE_VAL), 0);
}
Tensors Back(op::Softmax softmax, const Call& call, const Tensor& error) {
  const Tensor& y = call.output;
  return {y.mul(error.sub(y.mul(error).sum(softmax.axis + 1, /*keepdim=*/true)))};
}

Tensor Apply(op::OneHot, Call& call) {
  const Tensor& x = call.inputs[0];
  const Tensor hot =
      x.unsqueeze(-1).eq(at::arange(call.node->shape.back(), x.options())).to(x.dtype());
  return hot.div(hot.sum(-1, /*keepdim=*/true));
}
Tensors Back(op::OneHot, const Call& call, const Tensor& error) {
  return {error.new_zeros(call.inputs[0].sizes())};
}

std::array<Shape, 3> WindowOf(const op::Pool2d& pool) {
  const auto widen = [](std::array<int, 2> pair) { return Shape{pair[0], pair[1]}; };
  return {widen(pool.kernel), widen(pool.stride), widen(pool.padding)};
}

Tensor Apply(const op::Pool2d& pool, Call& call) {
  const auto [kernel, stride, padding] = WindowOf(pool);
  if (pool.reduction == op::Reduction::kMean) {
    return at::avg_pool2d(call.inputs[0], kernel, stride, padding);
  }
  Tensor y;
  std::tie(y, call.winners) = at::max_pool2d_with_indices(call.inputs[0], kernel, stride, padding);
  return y;
}
Tensors Back(const op::Pool2d& pool, const Call& call, const Tensor& error) {
  const auto [kernel, stride, padding] = WindowOf(pool);
  const Tensor& x = call.inputs[0];
  if (pool.reduction == op::Reduction::kMean) {
    return {at::avg_pool2d_backward(error, x, kernel, stride, padding, /*ceil_mode=*/false,
                                    /*count_include_pad=*/true, {})};
  }
  return {at::max_pool2d_with_indices_backward(error, x, kernel, stride, padding, /*dilation=*/1,
                                               /*ceil_mode=*/false, call.winners)};
}

// Input i with the result's rank. Broadcasting adds its dimensions of 1 after the batch.
Tensor Aligned(const Call& call, size_t i) {
  Tensor x = call.inputs[i];
  while (x.dim() <= std::ssize(call.node->shape)) x = x.unsqueeze(1);
  return x;
}
Tensor Unbroadcast(const Call& call, size_t i, const Tensor& error) {
  return error.sum_to_size(Aligned(call, i).sizes()).reshape(call.inputs[i].sizes());
}
Tensor Scaled(const Tensor& x, double factor) { return factor == 1 ? x : x.mul(factor); }

Tensor Apply(const op::WeightedSum& sum, Call& call) {
  Tensor y = Scaled(Aligned(call, 0), sum.weights[0]);
  for (size_t i = 1; i < call.inputs.size(); ++i) y = y.add(Aligned(call, i), sum.weights[i]);
  return y;
}
Tensors Back(const op::WeightedSum& sum, const Call& call, const Tensor& error) {
  Tensors errors;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    errors.push_back(Scaled(Unbroadcast(call, i, error), sum.weights[i]));
  }
  return errors;
}

Tensor Apply(op::Multiply, Call& call) {
  Tensor y = Aligned(call, 0);
  for (size_t i = 1; i < call.inputs.size(); ++i) y = y.mul(Aligned(call, i));
  return y;
}
// Each input gets the error times the inputs before it, times those after it.
Tensors Back(op::Multiply, const Call& call, const Tensor& error) {
  Tensors errors = {error};
  for (size_t i = 1; i < call.inputs.size(); ++i) {
    errors.push_back(errors.back().mul(Aligned(call, i - 1)));
  }
  Tensor after;
  for (size_t i = errors.size(); i-- > 0;) {
    errors[i] = Unbroadcast(call, i, after.defined() ? errors[i].mul(after) : errors[i]);
    if (i > 0) after = after.defined() ? after.mul(Aligned(call, i)) : Aligned(call, i);
  }
  return errors;
}

Tensor Apply(op::Where, Call& call) {
  return at::where(Aligned(call, 0).ne(0), Aligned(call, 1), Aligned(call, 2));
}
Tensors Back(op::Where, const Call& call, const Tensor& error) {
  const Tensor holds = Aligned(call, 0).ne(0);
  return {error.new_zeros(call.inputs[0].sizes()),
          Unbroadcast(call, 1, error.masked_fill(holds.logical_not(), 0)),
          Unbroadcast(call, 2, error.masked_fill(holds, 0))};
}

Tensor Apply(op::MatMul, Call& call) { return Aligned(call, 0).matmul(Aligned(call, 1)); }
Tensors Back(op::MatMul, const Call& call, const Tensor& error) {
  return {Unbroadcast(call, 0, error.matmul(Aligned(call, 1).mT())),
          Unbroadcast(call, 1, Aligned(call, 0).mT().matmul(error))};
}

Tensor Apply(const op::Concat& concat, Call& call) { return at::cat(call.inputs, concat.axis + 1); }
Tensors Back(const op::Concat& concat, const Call& call, const Tensor& error) {
  at::DimVector sizes;
  for (const Tensor& input : call.inputs) sizes.push_back(input.size(concat.axis + 1));
  return error.split_with_sizes(sizes, concat.axis + 1);
}

Tensor Apply(const op::Slice& slice, Call& call) {
  return call.inputs[0].narrow(slice.axis + 1, slice.start, call.node->shape[slice.axis]);
}
Tensors Back(const op::Slice& slice, const Call& call, const Tensor& error) {
  const Tensor whole = error.new_zeros(call.inputs[0].sizes());
  whole.narrow(slice.axis + 1, slice.start, call.node->shape[slice.axis]).copy_(error);
  return {whole};
}

// The axes in a tensor that has the batch.
at::DimVector AfterBatch(const std::vector<int64_t>& axes) {
  at::DimVector shifted;
  for (const int64_t axis : axes) shifted.push_back(axis + 1);
  return shifted;
}

Tensor Apply(const op::Permute& permute, Call& call) {
  return call.inputs[0].permute(Batched(0, AfterBatch(permute.axes))).contiguous();
}
Tensors Back(const op::Permute& permute, const Call&, const Tensor& error) {
  at::DimVector inverse(error.dim(), 0);
  for (size_t i = 0; i < permute.axes.size(); ++i) inverse[permute.axes[i] + 1] = i + 1;
  return {error.permute(inverse)};
}

double ReductionFactor(const op::Reduce& reduce, const Call& call) {
  const double results = BatchOf(call) * ElementCount(call.node->shape);
  return reduce.reduction == op::Reduction::kMean ? results / call.inputs[0].numel() : 1;
}

// The last axes of a tensor that has the batch, as many as are reduced.
at::DimVector LastAxes(const op::Reduce& reduce, const Tensor& x) {
  at::DimVector last(reduce.axes.size());
  std::iota(last.begin(), last.end(), x.dim() - std::ssize(last));
  return last;
}

Tensor Apply(const op::Reduce& reduce, Call& call) {
  if (reduce.reduction == op::Reduction::kMax) {
    const Tensor& x = call.inputs[0];
    const at::DimVector last = LastAxes(reduce, x);
    call.patches = x.movedim(AfterBatch(reduce.axes), last);
    Tensor y;
    std::tie(y, call.winners) = call.patches.flatten(last.front()).max(-1, /*keepdim=*/true);
    return y.reshape(OutputShape(call));
  }
  const Tensor sum = call.inputs[0].sum(at::IntArrayRef(AfterBatch(reduce.axes)));
  return Scaled(sum, ReductionFactor(reduce, call)).reshape(OutputShape(call));
}
Tensors Back(const op::Reduce& reduce, const Call& call, const Tensor& error) {
  if (reduce.reduction == op::Reduction::kMax) {
    const at::DimVector last = LastAxes(reduce, call.inputs[0]);
    const Tensor spread = error.new_zeros(call.patches.sizes());
    spread.flatten(last.front()).scatter_(-1, call.winners, error.reshape(call.winners.sizes()));
    return {spread.movedim(last, AfterBatch(reduce.axes))};
  }
  const at::IntArrayRef sizes = call.inputs[0].sizes();
  at::DimVector kept(sizes);
  for (const int64_t axis : reduce.axes) kept[axis + 1] = 1;
  return {Scaled(error, ReductionFactor(reduce, call)).reshape(kept).expand(sizes)};
}

template <typename Op>
bool Is(const Call& call) {
  return std::holds_alternative<Op>(call.node->operation);
}

// With the dimension that matches the rows of the weight last.
Tensor RowsLast(const Call& call, const Tensor& error) {
  return Is<op::Conv2d>(call) ? ChannelsLast(error) : error;
}

// Transposes each run of rows·columns values.
Tensor Transposed(const Tensor& values, int64_t rows, int64_t columns) {
  return values.reshape({-1, rows, columns}).transpose(1, 2).contiguous().view(values.sizes());
}

// For a tensor that is broadcast along the leading dimensions of each sample.
Tensor SumOverPlaces(const Tensor& x, const Tensor& tensor) {
  if (x.numel() == x.size(0) * tensor.numel()) return x;
  return x.reshape({x.size(0), -1, tensor.numel()}).sum(1);
}

}  // namespace

at::DimVector Batched(int64_t batch, at::IntArrayRef shape) {
  at::DimVector sizes = {batch};
  sizes.append(shape.begin(), shape.end());
  return sizes;
}

Tensor KernelsToWorkingOrder(const Shape& weight, const Tensor& values) {
  return Transposed(values, weight[1], weight[2] * weight[3]);
}

Tensor KernelsToStoredOrder(const Shape& weight, const Tensor& values) {
  return Transposed(values, weight[2] * weight[3], weight[1]);
}

void Forward(Call& call) {
  call.output = std::visit([&](const auto& op) { return Apply(op, call); }, call.node->operation);
}

std::vector<Tensor> InputErrors(const Call& call, const Tensor& error) {
  return std::visit([&](const auto& op) { return Back(op, call, error); }, call.node->operation);
}

SampleGradients WeightGradients(const Call& call, const Tensor& error) {
  if (Is<op::Parameter>(call)) return {error};
  if (Is<op::LayerNorm>(call)) return {SumOverPlaces(error.mul(call.patches), call.weight)};
  if (Is<op::BatchNorm>(call)) {
    const Tensor& x = call.inputs[0];
    const Tensor own = at::cat({x, x.sub(call.mean).square()}, 1);
    return {own.sub(call.weight.flatten()).mul(op::kStatisticsRate)};
  }
  if (Is<op::RowConv>(call)) return {error.unsqueeze(3).mul(call.patches).sum(1)};
  const int64_t batch = error.size(0);
  return {RowsLast(call, error).reshape({batch, -1, call.weight.size(0)}),
          call.patches.reshape({batch, -1, call.weight.size(1)})};
}

SampleGradients BiasGradients(const Call& call, const Tensor& error) {
  return {SumOverPlaces(RowsLast(call, error), call.bias)};
}

}  // namespace eligo::torch_backend
