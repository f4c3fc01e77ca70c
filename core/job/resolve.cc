#include "core/job/resolve.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/status_macros.h"
#include "core/job/combinations.h"
#include "core/job/defaults.h"
#include "core/job/fault.h"
#include "core/job/job_file.h"
#include "core/job/limits.h"
#include "core/job/metrics.h"
#include "core/job/option_notes.h"
#include "core/job/option_variables.h"
#include "core/job/scalars.h"
#include "core/job/schema.h"
#include "core/job/wording.h"
#include "google/protobuf/unknown_field_set.h"
#include "utf8_validity.h"

namespace eligo {
namespace {

using schema::Field;
using schema::kNoIndex;
using schema::Message;

constexpr int64_t kDefaultEvaluations = 20;
constexpr double kDefaultEvaluationShare = 0.2;

absl::Status CheckText(std::string_view text, std::string_view path) {
  if (utf8_range::IsStructurallyValid(text)) return absl::OkStatus();
  return Fault(path, "must be valid UTF-8, not ", Quoted(text));
}

absl::Status CheckNoUnknownFields(const Message& message, std::string_view path) {
  const auto& unknown = message.GetReflection()->GetUnknownFields(message);
  if (unknown.empty()) return absl::OkStatus();
  return Fault(path, "has a field numbered ", unknown.field(0).number(),
               " that this version of eligo does not know");
}

// `depth` counts messages, as Protobuf does when it refuses to read a deeper one back.
absl::Status CheckOptions(const google::protobuf::Map<std::string, v1::Value>& options,
                          std::string_view path, int depth);

absl::Status CheckOption(const v1::Value& value, std::string_view path, int depth) {
  if (depth > kMaxJobDepth) {
    return Fault(path, "is nested deeper than the limit of ", kMaxJobDepth,
                 " levels, of which each list here takes 2 and each mapping 3");
  }
  ELIGO_RETURN_IF_ERROR(CheckNoUnknownFields(value, path));
  ELIGO_RETURN_IF_ERROR(CheckNoUnknownFields(value.list(), path));
  ELIGO_RETURN_IF_ERROR(CheckNoUnknownFields(value.map(), path));
  ELIGO_RETURN_IF_ERROR(CheckText(value.text(), path));
  if (NamesVariable(value) && !VariableFault(value).empty()) {
    return Fault(path, "has a value that ", VariableFault(value));
  }
  for (const v1::Value& item : value.list().items()) {
    ELIGO_RETURN_IF_ERROR(CheckOption(item, path, depth + 2));
  }
  return CheckOptions(value.map().entries(), path, depth + 1);
}

absl::Status CheckOptions(const google::protobuf::Map<std::string, v1::Value>& options,
                          std::string_view path, int depth) {
  for (const auto& [key, value] : options) {
    ELIGO_RETURN_IF_ERROR(CheckText(key, path));
    if (key.size() > kMaxNameBytes) {
      return Fault(path, "has a key over the limit of ", kMaxNameBytes, " bytes: ", Quoted(key));
    }
    ELIGO_RETURN_IF_ERROR(CheckOption(value, path, depth + 2));
  }
  return absl::OkStatus();
}

// A long double holds every 64-bit integer.
std::string FormatNumber(long double value) {
  const bool is_whole = std::abs(value) < 0x1p63L && value == std::floor(value);
  return is_whole ? absl::StrCat(static_cast<int64_t>(value))
                  : FormatReal(static_cast<double>(value));
}

absl::Status CheckNumber(long double value, const v1::Rule& rule, std::string_view path) {
  if (rule.infinite() && std::isinf(value)) return absl::OkStatus();
  if (std::isfinite(value) && (!rule.has_min() || value >= rule.min()) &&
      (!rule.has_max() || value <= rule.max()) && (!rule.has_above() || value > rule.above()) &&
      (!rule.has_below() || value < rule.below())) {
    return absl::OkStatus();
  }
  std::vector<std::string> bounds;
  if (!std::isfinite(value)) bounds.emplace_back("finite");
  if (rule.has_min() && rule.has_max()) {
    bounds.push_back("from " + FormatNumber(rule.min()) + " to " + FormatNumber(rule.max()));
  } else {
    if (rule.has_min()) bounds.push_back("at least " + FormatNumber(rule.min()));
    if (rule.has_above()) bounds.push_back("above " + FormatNumber(rule.above()));
    if (rule.has_max()) bounds.push_back("at most " + FormatNumber(rule.max()));
    if (rule.has_below()) bounds.push_back("below " + FormatNumber(rule.below()));
  }
  return Fault(path, "must be ", absl::StrJoin(bounds, " and "), ", not ", FormatNumber(value));
}

absl::Status CheckSchedule(const v1::Schedule& schedule, const v1::Rule& rule,
                           const std::string& path) {
  if (!schedule.has_end()) {
    if (schedule.has_steps() || schedule.shape() != v1::SCHEDULE_SHAPE_UNSPECIFIED) {
      return Fault(path, "has a shape or steps, so it needs an end");
    }
    return CheckNumber(schedule.start(), rule, path);
  }
  ELIGO_RETURN_IF_ERROR(CheckNumber(schedule.start(), rule, path + ".start"));
  ELIGO_RETURN_IF_ERROR(CheckNumber(schedule.end(), rule, path + ".end"));
  if (schedule.shape() == v1::SCHEDULE_SHAPE_EXPONENTIAL &&
      (schedule.start() <= 0 || schedule.end() <= 0)) {
    return Fault(path, "is exponential, so its start and its end must be above 0");
  }
  return absl::OkStatus();
}

absl::Status ResolveMessage(Message& message, const std::string& path);

// A field's one value, or the element at `index`.
absl::Status ResolveValue(Message& message, const Field& field, int index,
                          const std::string& path) {
  const auto& fields = *message.GetReflection();
  const v1::Rule& rule = schema::RuleOf(field);
  const auto get = [&](auto only, auto element) {
    return index == kNoIndex ? (fields.*only)(message, &field)
                             : (fields.*element)(message, &field, index);
  };
  using Fields = google::protobuf::Reflection;
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
      return CheckNumber(get(&Fields::GetInt32, &Fields::GetRepeatedInt32), rule, path);
    case Field::CPPTYPE_INT64:
      return CheckNumber(get(&Fields::GetInt64, &Fields::GetRepeatedInt64), rule, path);
    case Field::CPPTYPE_UINT32:
      return CheckNumber(get(&Fields::GetUInt32, &Fields::GetRepeatedUInt32), rule, path);
    case Field::CPPTYPE_UINT64:
      return CheckNumber(get(&Fields::GetUInt64, &Fields::GetRepeatedUInt64), rule, path);
    case Field::CPPTYPE_FLOAT:
      return CheckNumber(get(&Fields::GetFloat, &Fields::GetRepeatedFloat), rule, path);
    case Field::CPPTYPE_DOUBLE:
      return CheckNumber(get(&Fields::GetDouble, &Fields::GetRepeatedDouble), rule, path);
    case Field::CPPTYPE_BOOL:
      return absl::OkStatus();
    case Field::CPPTYPE_STRING: {
      const std::string text = get(&Fields::GetString, &Fields::GetRepeatedString);
      return text.empty() ? Fault(path, "must not be empty") : CheckText(text, path);
    }
    case Field::CPPTYPE_ENUM: {
      const int number = get(&Fields::GetEnumValue, &Fields::GetRepeatedEnumValue);
      if (number != 0 && field.enum_type()->FindValueByNumber(number)) return absl::OkStatus();
      return Fault(path, "must be one of ",
                   absl::StrJoin(schema::EnumWords(*field.enum_type()), ", "), ", not the number ",
                   number);
    }
    case Field::CPPTYPE_MESSAGE:
      break;
  }
  Message& inner = index == kNoIndex ? *fields.MutableMessage(&message, &field)
                                     : *fields.MutableRepeatedMessage(&message, &field, index);
  ELIGO_RETURN_IF_ERROR(ResolveMessage(inner, path));
  const auto* schedule = google::protobuf::DynamicCastMessage<v1::Schedule>(&inner);
  return schedule != nullptr ? CheckSchedule(*schedule, rule, path) : absl::OkStatus();
}

absl::Status ResolveField(Message& message, const Field& field, const std::string& path) {
  const auto& fields = *message.GetReflection();
  const schema::Oneof* oneof = field.real_containing_oneof();
  if (oneof == nullptr || !fields.HasOneof(message, oneof)) schema::ApplyFallback(message, field);
  if (!schema::IsSet(message, field)) {
    if (!schema::RuleOf(field).required()) return absl::OkStatus();
    // Names what is missing inside a missing section: "stop.steps", not "stop".
    if (field.message_type() != nullptr && !field.is_repeated()) {
      ELIGO_RETURN_IF_ERROR(ResolveValue(message, field, kNoIndex, path));
    }
    return Fault(path, "is required");
  }
  if (!field.is_repeated()) return ResolveValue(message, field, kNoIndex, path);
  for (int i = 0; i < fields.FieldSize(message, &field); ++i) {
    ELIGO_RETURN_IF_ERROR(ResolveValue(message, field, i, schema::ElementPath(path, i)));
  }
  return absl::OkStatus();
}

absl::Status ResolveMessage(Message& message, const std::string& path) {
  ELIGO_RETURN_IF_ERROR(CheckNoUnknownFields(message, path));
  const schema::Descriptor& type = *message.GetDescriptor();
  for (int i = 0; i < type.field_count(); ++i) {
    const Field& field = *type.field(i);
    if (field.is_map()) continue;  // Maps have no rules.
    ELIGO_RETURN_IF_ERROR(ResolveField(message, field, schema::FieldPath(path, field)));
  }
  for (int i = 0; i < type.real_oneof_decl_count(); ++i) {
    const schema::Oneof& oneof = *type.real_oneof_decl(i);
    if (message.GetReflection()->HasOneof(message, &oneof)) continue;
    if (oneof.field_count() == 1) {
      return Fault(schema::FieldPath(path, *oneof.field(0)), "is required");
    }
    return Fault(path, "needs one of ", absl::StrJoin(schema::FieldNames(oneof), ", "));
  }
  return absl::OkStatus();
}

absl::Status CheckName(std::string_view name) {
  if (name.size() > kMaxNameBytes) {
    return Fault("name", "has ", name.size(), " bytes, over the limit of ", kMaxNameBytes);
  }
  for (size_t i = 0; i < name.size(); ++i) {
    // U+0080 to U+009F are control characters too.
    const bool is_c1 = i > 0 && name[i - 1] == '\xC2' && static_cast<uint8_t>(name[i]) < 0xA0;
    if (is_c1 || absl::ascii_iscntrl(name[i])) {
      return Fault("name", "must have no control characters, but is ", Quoted(name));
    }
  }
  return absl::OkStatus();
}

// "cartpole" for CartPole-v1, and "pong" for ale_py:ALE/Pong-v5.
std::string DefaultName(const v1::EnvSpec& env) {
  const auto& fields = *v1::EnvSpec::GetReflection();
  const Field* kind = fields.GetOneofFieldDescriptor(env, v1::EnvSpec::descriptor()->oneof_decl(0));
  std::string name = absl::AsciiStrToLower(fields.GetString(env, kind));
  name.erase(0, name.find_last_of(":/") + 1);
  if (const size_t version = name.rfind("-v");
      version != std::string::npos &&
      name.find_first_not_of("0123456789", version + 2) == std::string::npos) {
    name.resize(version);
  }
  return !name.empty() && CheckName(name).ok() ? name : "job";
}

absl::Status CheckMetrics(const v1::EnvSpec& env) {
  if (env.metrics_size() > kMaxMetrics) {
    return Fault("env.metrics", "has ", env.metrics_size(), " keys, over the limit of ",
                 kMaxMetrics);
  }
  for (const auto& [key, reduction] : env.metrics()) {
    ELIGO_RETURN_IF_ERROR(CheckText(key, "env.metrics"));
    if (!IsMetricKey(key)) {
      return Fault("env.metrics", "has the key ", Quoted(key), "; a key has 1 to ",
                   kMaxMetricKeyBytes, " bytes, with no comma, double quote or control character",
                   ", and no space at either end");
    }
    if (reduction == 0 || !v1::MetricReduction_IsValid(reduction)) {
      return Fault("env.metrics", "needs last, sum, mean or max for ", Quoted(key));
    }
  }
  return absl::OkStatus();
}

// Built-in tasks and plugins have no `info`, and only their own masks.
absl::Status DropGymnasiumFields(v1::EnvSpec& env, bool has_teacher) {
  const bool own_masks =
      env.action_mask() == v1::MASK_SOURCE_AUTO || env.action_mask() == v1::MASK_SOURCE_INFO;
  const std::string_view path = !own_masks                            ? "env.action_mask"
                                : !env.metrics().empty()              ? "env.metrics"
                                : env.seed_once()                     ? "env.seed_once"
                                : !env.code().empty() && !has_teacher ? "env.code"
                                                                      : "";
  env.clear_action_mask();
  return path.empty() ? absl::OkStatus() : Fault(path, "needs an environment in Python");
}

// Only a batch can lack an episode's last observation, and few of EnvPool's do.
absl::Status DropVectorFields(v1::EnvSpec& env) {
  if (env.final_observation() == v1::FINAL_OBSERVATION_PREVIOUS) {
    if (env.has_envpool()) return absl::OkStatus();
    return Fault("env.final_observation", "needs env.vector or env.envpool");
  }
  env.clear_final_observation();
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<v1::JobSpec> ResolveJob(v1::JobSpec spec) {
  // Options are the only part that can nest without end, so they go before anything else recurses.
  ELIGO_RETURN_IF_ERROR(CheckOptions(spec.env().options(), "env.options", 2));
  ELIGO_RETURN_IF_ERROR(CheckOptions(spec.evaluation().options(), "evaluation.options", 2));
  for (const v1::Stage& stage : spec.curriculum()) {
    ELIGO_RETURN_IF_ERROR(CheckOptions(stage.options(), "curriculum", 2));
  }
  if (spec.ByteSizeLong() > kMaxJobBytes) return Fault("", "is over the limit of 1 MiB");
  ApplyDefaults(spec);
  if (const v1::EvaluationSpec& given = spec.evaluation();
      spec.has_evaluation() && !given.has_every_steps() && !given.has_episodes() &&
      !given.has_max_share()) {
    spec.mutable_evaluation()->set_max_share(kDefaultEvaluationShare);
  }
  // A game's discount follows from the game, which only a worker sees.
  const bool open_gamma = spec.env().has_pettingzoo() && spec.has_ppo() && !spec.ppo().has_gamma();
  ELIGO_RETURN_IF_ERROR(ResolveMessage(spec, ""));
  if (open_gamma) spec.mutable_ppo()->clear_gamma();
  ELIGO_RETURN_IF_ERROR(CheckMetrics(spec.env()));
  if (spec.env().has_builtin() || spec.env().has_plugin()) {
    ELIGO_RETURN_IF_ERROR(DropGymnasiumFields(*spec.mutable_env(), spec.imitation().has_teacher()));
    DropOptionNotes(spec);
  }
  if (!spec.env().has_vector()) ELIGO_RETURN_IF_ERROR(DropVectorFields(*spec.mutable_env()));
  if (spec.has_evaluation() && !spec.evaluation().has_every_steps()) {
    spec.mutable_evaluation()->set_every_steps(
        std::max<int64_t>(1, spec.stop().steps() / kDefaultEvaluations));
  }
  if (!spec.has_name()) spec.set_name(DefaultName(spec.env()));
  ELIGO_RETURN_IF_ERROR(CheckName(spec.name()));
  ELIGO_RETURN_IF_ERROR(CheckCombination(spec));
  // Whatever is accepted here has to come back from its run folder's job.yaml.
  if (std::max(spec.ByteSizeLong(), FormatJob(spec).size()) > kMaxJobBytes) {
    return Fault("", "is over the limit of 1 MiB when written out with its defaults");
  }
  return spec;
}

std::string FaultyField(const absl::Status& status) {
  // Not through Cord's conversion, which trips AddressSanitizer in a prebuilt Abseil.
  return std::string(status.GetPayload(kFieldPayload).value_or(absl::Cord()).Flatten());
}

}  // namespace eligo
