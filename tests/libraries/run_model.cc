// run_model: computes a model on both backends, for the tests that hold it against PyTorch's.
//
// From the working folder it reads job.json, task.json, weights.safetensors and batch.safetensors,
// which has the "observation" and a gradient at the "policy" and at the "value". It writes the
// outputs and the gradient of each tensor as simd.safetensors and torch.safetensors, and the model
// as policy.safetensors.
#include <google/protobuf/util/json_util.h>

#include <iostream>
#include <string>
#include <vector>

#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/formats/safetensors.h"
#include "core/job/job_file.h"
#include "worker/export/onnx_policy.h"
#include "worker/rollout/setup.h"
#include "worker/starting/first_weights.h"

namespace eligo {
namespace {

absl::StatusOr<std::vector<float>> ValuesOf(const Safetensors& file, const std::string& name) {
  const StoredTensor& tensor = file.tensors.at(name);
  std::vector<float> values(ElementCount(tensor.shape));
  ELIGO_RETURN_IF_ERROR(tensor.CopyTo(std::span(values)));
  return values;
}

StoredTensor Stored(std::span<const float> values, Shape shape) {
  return {
      "F32", std::move(shape), {reinterpret_cast<const char*>(values.data()), values.size_bytes()}};
}

absl::Status Compute(const JobSetup& setup, const Weights& weights, const Safetensors& batch) {
  ELIGO_ASSIGN_OR_RETURN(const auto observations, ValuesOf(batch, "observation"));
  ELIGO_ASSIGN_OR_RETURN(const auto at_policy, ValuesOf(batch, "policy"));
  ELIGO_ASSIGN_OR_RETURN(const auto at_value, ValuesOf(batch, "value"));
  const int rows = static_cast<int>(at_value.size());
  ELIGO_ASSIGN_OR_RETURN(const auto network,
                         setup.backend.MakeNetwork<float>(setup.graph, {.envs = rows}));
  std::vector<float> policy(at_policy.size());
  std::vector<float> values(rows);
  TensorList gradient = TensorList::Zeros(setup.graph.gradient);
  ELIGO_RETURN_IF_ERROR(network->SetParameters(weights.parameters));
  ELIGO_RETURN_IF_ERROR(network->Unroll(observations, {}, policy, {}));
  ELIGO_RETURN_IF_ERROR(network->BatchValues(values));
  ELIGO_RETURN_IF_ERROR(network->Backward({at_policy, at_value}, gradient));

  Safetensors results;
  results.tensors["policy"] = Stored(policy, {rows, setup.graph.policy_size()});
  results.tensors["value"] = Stored(values, {rows, 1});
  for (int entry = 0; const TensorInfo& tensor : setup.graph.gradient.tensors()) {
    const std::span<const float> own = gradient.Values<float>(entry++);
    if (!tensor.unset) results.tensors[tensor.name] = Stored(own, tensor.shape);
  }
  return WriteSafetensors(std::string(setup.backend.name()) + ".safetensors", results);
}

absl::Status Run() {
  Policy policy;
  ELIGO_ASSIGN_OR_RETURN(const std::string job, ReadFile("job.json"));
  ELIGO_ASSIGN_OR_RETURN(policy.spec, ParseJob(job, "job.json"));
  ELIGO_ASSIGN_OR_RETURN(const std::string task, ReadFile("task.json"));
  ELIGO_RETURN_IF_ERROR(google::protobuf::util::JsonStringToMessage(task, &policy.task));
  ELIGO_ASSIGN_OR_RETURN(const std::string weights, ReadFile("weights.safetensors"));
  JobFiles files;
  files[kWeightsFile] = Buffer::CopyOf(weights);
  ELIGO_ASSIGN_OR_RETURN(policy.weights, FirstWeights(policy.spec, policy.task, files));
  ELIGO_ASSIGN_OR_RETURN(const std::string bytes, ReadFile("batch.safetensors"));
  ELIGO_ASSIGN_OR_RETURN(const Safetensors batch, ParseSafetensors(bytes));
  for (const v1::Backend backend : {v1::BACKEND_TORCH, v1::BACKEND_SIMD}) {
    policy.spec.mutable_execution()->set_backend(backend);
    ELIGO_ASSIGN_OR_RETURN(const JobSetup setup,
                           JobSetup::Create(policy.spec, policy.task, "cpu", {}));
    ELIGO_RETURN_IF_ERROR(Compute(setup, policy.weights, batch));
    policy.onnx_outline = OnnxOutline(policy.spec, policy.task, setup.graph);
    policy.onnx_sampling_outline = OnnxSamplingOutline(policy.spec, policy.task, setup.graph);
  }
  return WritePolicy("policy.safetensors", policy);
}

}  // namespace
}  // namespace eligo

int main() {  // NOLINT(bugprone-exception-escape): a fault may abort it.
  const absl::Status status = eligo::Run();
  if (!status.ok()) std::cerr << status << "\n";
  return status.ok() ? 0 : 1;
}
