#include "core/formats/policy.h"

#include <google/protobuf/util/json_util.h>

#include <format>
#include <nlohmann/json.hpp>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/formats/safetensors.h"
#include "core/job/schedule.h"
#include "core/job/secrets.h"
#include "core/job/upgrades.h"

namespace eligo {
namespace {

// Format 1 differs only in that its action has no parts and its model no state.
constexpr int kFormatVersion = 2;

void StoreMoments(const Moments& moments, std::string_view prefix, Safetensors& file) {
  const int64_t width = moments.width();
  if (width == 0) return;
  const auto store = [&](std::string_view part, int64_t first, int64_t size) {
    file.tensors[absl::StrCat(prefix, part)] = {
        "F64",
        {size},
        moments.buffer().bytes().substr(first * sizeof(double), size * sizeof(double))};
  };
  store("count", 0, 1);
  store("mean", 1, width);
  store("variance", 1 + width, width);
}

template <typename Real>
absl::Status Load(const Safetensors& file, const std::string& name, const Shape& shape,
                  std::span<Real> values) {
  const auto found = file.tensors.find(name);
  const std::string tensor = absl::StrCat("tensor \"", Printable(name), "\"");
  if (found == file.tensors.end()) {
    return absl::InvalidArgumentError(
        absl::StrCat("it has no ", tensor, " ", ShapeToString(shape)));
  }
  if (found->second.shape != shape) {
    return absl::InvalidArgumentError(absl::StrCat(tensor, " is ",
                                                   ShapeToString(found->second.shape),
                                                   ", and the model needs ", ShapeToString(shape)));
  }
  return Annotate(found->second.CopyTo(values), tensor);
}

// Of width 0 if the file has none.
absl::StatusOr<Moments> LoadMoments(const Safetensors& file, std::string_view prefix) {
  const auto mean = file.tensors.find(absl::StrCat(prefix, "mean"));
  if (mean == file.tensors.end()) return Moments();
  if (mean->second.type != "F64") {
    return absl::InvalidArgumentError(absl::StrCat("tensor \"", mean->first, "\" is not F64"));
  }
  const int64_t width = ElementCount(mean->second.shape);
  Buffer buffer = Moments(width).buffer();
  const std::span<double> values = buffer.Mutable<double>();
  ELIGO_RETURN_IF_ERROR(Load(file, absl::StrCat(prefix, "count"), {1}, values.first(1)));
  ELIGO_RETURN_IF_ERROR(Load(file, mean->first, {width}, values.subspan(1, width)));
  ELIGO_RETURN_IF_ERROR(Load(file, absl::StrCat(prefix, "variance"), {width}, values.last(width)));
  return Moments::FromBuffer(width, std::move(buffer));
}

absl::StatusOr<Weights> LoadWeights(const Safetensors& file, const Manifest& manifest) {
  Weights weights{.parameters = TensorList::Uninitialized(manifest)};
  for (int entry = 0; entry < manifest.entries(); ++entry) {
    ELIGO_RETURN_IF_ERROR(WithReal(manifest.type(), [&]<typename Real>(Real) {
      return Load(file, manifest[entry].name, manifest[entry].shape,
                  weights.parameters.MutableValues<Real>(entry));
    }));
  }
  if (const auto fault = weights.parameters.FindNonFinite()) {
    return absl::InvalidArgumentError(Printable(*fault));
  }
  ELIGO_ASSIGN_OR_RETURN(weights.normalizer.observations, LoadMoments(file, kObservationMoments));
  ELIGO_ASSIGN_OR_RETURN(weights.normalizer.returns, LoadMoments(file, kReturnMoments));
  return weights;
}

absl::StatusOr<Manifest> StoredManifest(const Safetensors& file, const v1::JobSpec& spec) {
  const bool single = spec.execution().precision() == v1::PRECISION_FLOAT32;
  std::vector<TensorInfo> tensors;
  for (const auto& [name, tensor] : file.tensors) {
    if (name.starts_with(kObservationMoments) || name.starts_with(kReturnMoments)) continue;
    if (tensor.type != (single ? "F32" : "F64")) {
      return absl::InvalidArgumentError(
          absl::StrCat("tensor \"", Printable(name), "\" does not have its job's precision"));
    }
    tensors.push_back({.name = name, .shape = tensor.shape});
  }
  return Manifest::Create(single ? DataType::kFloat32 : DataType::kFloat64, std::move(tensors));
}

absl::Status ParseJson(const std::string& text, google::protobuf::Message& message) {
  absl::Status status = google::protobuf::util::JsonStringToMessage(text, &message);
  if (status.ok()) return status;
  return absl::InvalidArgumentError(absl::StrCat("its metadata is damaged, or from a newer eligo: ",
                                                 Printable(status.message())));
}

// All but the weights. A file that eligo did not write gives nothing.
absl::StatusOr<std::optional<Policy>> LoadMetadata(std::map<std::string, std::string> metadata) {
  int version = 0;
  if (!absl::SimpleAtoi(metadata["eligo.format"], &version)) return std::nullopt;
  if (version > kFormatVersion) {
    return absl::InvalidArgumentError(absl::StrCat("the policy has format ", version,
                                                   ", and this eligo reads up to ", kFormatVersion,
                                                   "; upgrade eligo"));
  }
  Policy policy;
  ELIGO_RETURN_IF_ERROR(ParseJson(metadata["eligo.job"], policy.spec));
  ELIGO_RETURN_IF_ERROR(ParseJson(metadata["eligo.task"], policy.task));
  ELIGO_ASSIGN_OR_RETURN(policy.spec, ResolveStoredJob(std::move(policy.spec)));
  if (!absl::SimpleAtoi(metadata["eligo.steps"], &policy.steps) || policy.steps < 0) {
    return absl::InvalidArgumentError("its metadata has no step count");
  }
  if (int64_t steps = 0; absl::SimpleAtoi(metadata["eligo.longest_episode"], &steps)) {
    policy.longest_episode = std::max<int64_t>(0, steps);
  }
  if (double mean = 0; absl::SimpleAtod(metadata["eligo.mean_return"], &mean)) {
    policy.mean_return = mean;
  }
  policy.rivals = metadata.contains("eligo.rivals");
  policy.code_sha256 = metadata["eligo.code_sha256"];
  return policy;
}

}  // namespace

absl::Status WritePolicy(const std::filesystem::path& path, const Policy& policy) {
  Safetensors file;
  const TensorList& parameters = policy.weights.parameters;
  const Manifest& manifest = parameters.manifest();
  for (int entry = 0; entry < manifest.entries(); ++entry) {
    file.tensors[manifest[entry].name] = {manifest.type() == DataType::kFloat32 ? "F32" : "F64",
                                          manifest[entry].shape, parameters.Bytes(entry)};
  }
  StoreMoments(policy.weights.normalizer.observations, kObservationMoments, file);
  StoreMoments(policy.weights.normalizer.returns, kReturnMoments, file);

  using google::protobuf::util::MessageToJsonString;
  const google::protobuf::util::JsonPrintOptions options{.preserve_proto_field_names = true};
  v1::JobSpec spec = policy.spec;
  LeaveOutSecrets(spec);
  ELIGO_RETURN_IF_ERROR(MessageToJsonString(spec, &file.metadata["eligo.job"], options));
  ELIGO_RETURN_IF_ERROR(MessageToJsonString(policy.task, &file.metadata["eligo.task"], options));
  // Protobuf's order of a map's keys differs from one process to the next.
  file.metadata["eligo.job"] = nlohmann::json::parse(file.metadata["eligo.job"]).dump();
  file.metadata["eligo.format"] = absl::StrCat(kFormatVersion);
  file.metadata["eligo.steps"] = absl::StrCat(policy.steps);
  file.metadata["eligo.longest_episode"] = absl::StrCat(policy.longest_episode);
  file.metadata["eligo.onnx"] = absl::Base64Escape(policy.onnx_outline);
  file.metadata["eligo.onnx_sampling"] = absl::Base64Escape(policy.onnx_sampling_outline);
  for (int i = 0; const v1::Role& role : policy.roles) {
    ELIGO_RETURN_IF_ERROR(
        MessageToJsonString(role, &file.metadata[absl::StrCat("eligo.role.", i++)], options));
  }
  if (policy.rivals) file.metadata["eligo.rivals"] = "true";
  if (policy.spec.has_actor_critic()) {
    file.metadata["eligo.temperature"] =
        std::format("{}", ScheduleValue(policy.spec.actor_critic().temperature(), policy.steps,
                                        policy.spec.stop().steps()));
  }
  if (const Normalizer& normalizer = policy.weights.normalizer; normalizer.returns.width() > 0) {
    file.metadata["eligo.value_unit"] =
        std::format("{}", normalizer.ValueUnit(policy.spec.normalize().version()));
  }
  if (policy.mean_return) {
    file.metadata["eligo.mean_return"] = std::format("{}", *policy.mean_return);
  }
  if (policy.evaluation_return) {
    file.metadata["eligo.evaluation_return"] = std::format("{}", *policy.evaluation_return);
  }
  if (!policy.code_sha256.empty()) file.metadata["eligo.code_sha256"] = policy.code_sha256;
  if (policy.observations_look_batched) file.metadata["eligo.observations_look_batched"] = "true";
  return WriteSafetensors(path, file);
}

absl::StatusOr<Policy> ParsePolicy(std::string_view bytes) {
  ELIGO_ASSIGN_OR_RETURN(const Safetensors file, ParseSafetensors(bytes));
  ELIGO_ASSIGN_OR_RETURN(std::optional<Policy> policy, LoadMetadata(file.metadata));
  if (!policy) {
    return absl::InvalidArgumentError(
        "not an eligo policy: it has tensors, but no job in its metadata. A job can start from it, "
        "with model.init_from");
  }
  ELIGO_ASSIGN_OR_RETURN(const Manifest manifest, StoredManifest(file, policy->spec));
  ELIGO_ASSIGN_OR_RETURN(policy->weights, LoadWeights(file, manifest));
  return *std::move(policy);
}

absl::StatusOr<std::optional<Policy>> ParsePolicyMetadata(std::string_view bytes) {
  ELIGO_ASSIGN_OR_RETURN(Safetensors file, ParseSafetensors(bytes));
  return LoadMetadata(std::move(file.metadata));
}

absl::StatusOr<Weights> ParseInitialWeights(std::string_view bytes, const Manifest& manifest,
                                            const Normalizer& blank) {
  ELIGO_ASSIGN_OR_RETURN(const Safetensors file, ParseSafetensors(bytes));
  ELIGO_ASSIGN_OR_RETURN(Weights weights, LoadWeights(file, manifest));
  const int64_t stored = weights.normalizer.observations.width();
  const int64_t needed = blank.observations.width();
  if (stored == 0 && needed != 0) {
    return absl::InvalidArgumentError(
        "it has no normaliser, so its weights expect raw observations; set "
        "normalize.observations: false");
  }
  if (stored != 0 && needed == 0) {
    return absl::InvalidArgumentError(
        "its weights expect normalised observations; set normalize.observations: true");
  }
  if (stored != needed) {
    return absl::InvalidArgumentError(absl::StrCat("its normaliser is for observations of ", stored,
                                                   " values, and the task's have ", needed));
  }
  if (weights.normalizer.returns.width() != blank.returns.width()) {
    weights.normalizer.returns = blank.returns;
  }
  return weights;
}

}  // namespace eligo
