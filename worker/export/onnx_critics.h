// The critics of `sac` in ONNX.
#pragma once

#include <functional>

#include "worker/export/onnx_graph.h"
#include "worker/model/soft_model.h"

namespace eligo::onnx {

// A batch of actions, as the model has them. A part that the task lacks is empty.
struct SoftAction {
  Value choices;  // [batch, choices], as int64.
  Value amounts;  // [batch, amounts], from -1 to 1.
};

// Adds the lower of the twins' values for those actions, as [batch, 1]. The other arguments are as
// AddHeads has them.
Value AddActionValue(const SoftModel& model, const v1::Task& task, const Value& observation,
                     const SoftAction& action, const std::function<Value(int entry)>& tensor,
                     Graph& out);

}  // namespace eligo::onnx
