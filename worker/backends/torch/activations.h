// The table of elementwise functions on LibTorch.
#pragma once

#include <ATen/core/Tensor.h>

#include "worker/model/graph.h"

namespace eligo::torch_backend {

struct Curve {
  at::Tensor (*apply)(const at::Tensor& x);
  // The error at x, from that at y.
  at::Tensor (*back)(const at::Tensor& error, const at::Tensor& x, const at::Tensor& y);
};

Curve CurveOf(op::Activation activation);

}  // namespace eligo::torch_backend
