#include "worker/backends/torch/activations.h"

#include <ATen/ops/elu.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/gelu_backward.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/leaky_relu_backward.h>
#include <ATen/ops/sigmoid_backward.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/silu_backward.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/tanh_backward.h>
#include <ATen/ops/threshold_backward.h>
#include <ATen/ops/zeros_like.h>

namespace eligo::torch_backend {
namespace {

using In = const at::Tensor&;

// Past this, softplus is its input in float64 too.
constexpr double kLinearFrom = 40;

// It is 0 where the divisor is.
at::Tensor Over(In error, In divisor) { return error.div(divisor).masked_fill(divisor.eq(0), 0); }

at::Tensor NoError(In error, In /*x*/, In /*y*/) { return at::zeros_like(error); }

}  // namespace

Curve CurveOf(op::Activation activation) {
  using enum op::Activation;
  switch (activation) {
    case kTanh:
      return {[](In x) { return x.tanh(); },
              [](In error, In, In y) { return at::tanh_backward(error, y); }};
    case kRelu:
      return {[](In x) { return x.relu(); },
              [](In error, In x, In) { return at::threshold_backward(error, x, 0); }};
    case kLeakyRelu:
      return {[](In x) { return at::leaky_relu(x, op::kLeakySlope); },
              [](In error, In x, In) {
                return at::leaky_relu_backward(error, x, op::kLeakySlope, false);
              }};
    case kGelu:
      return {[](In x) { return at::gelu(x); },
              [](In error, In x, In) { return at::gelu_backward(error, x); }};
    case kSigmoid:
      return {[](In x) { return x.sigmoid(); },
              [](In error, In, In y) { return at::sigmoid_backward(error, y); }};
    case kElu:
      return {[](In x) { return at::elu(x); },
              [](In error, In, In y) { return error.mul(y.add(1).clamp_max(1)); }};
    case kSilu:
      return {[](In x) { return at::silu(x); },
              [](In error, In x, In) { return at::silu_backward(error, x); }};
    case kSoftplus:
      return {[](In x) { return at::softplus(x, 1, kLinearFrom); },
              [](In error, In x, In) { return error.mul(x.sigmoid()); }};
    case kExp:
      return {[](In x) { return x.exp(); }, [](In error, In, In y) { return error.mul(y); }};
    case kLog:
      return {[](In x) { return x.log(); }, [](In error, In x, In) { return Over(error, x); }};
    case kSqrt:
      return {[](In x) { return x.sqrt(); },
              [](In error, In, In y) { return Over(error, y.mul(2)); }};
    case kAbs:
      return {[](In x) { return x.abs(); }, [](In error, In x, In) { return error.mul(x.sign()); }};
    case kReciprocal:
      return {[](In x) { return x.reciprocal(); },
              [](In error, In, In y) { return error.mul(y.square()).neg(); }};
    case kTrunc:
      return {[](In x) { return x.trunc(); }, NoError};
    case kPositive:
      return {[](In x) { return x.gt(0).to(x.dtype()); }, NoError};
    case kDetach:
      return {[](In x) { return x; }, NoError};
  }
  return {};
}

}  // namespace eligo::torch_backend
