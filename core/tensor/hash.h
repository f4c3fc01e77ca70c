#pragma once

#include <string>

#include "core/tensor/tensor_list.h"

namespace eligo {

// A job's `parameters_sha256`: of the tensors' little-endian bytes, in name order.
std::string HashTensors(const TensorList& tensors);

}  // namespace eligo
