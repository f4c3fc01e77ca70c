#include "core/job/defaults.h"

#include <string_view>
#include <vector>

#include "absl/log/absl_check.h"
#include "core/job/schema.h"
#include "google/protobuf/text_format.h"

namespace eligo {
namespace {

constexpr std::string_view kTraceRuleDefaults = "model { log_std: 0 }";

constexpr std::string_view kPpoDefaults = R"(
    model {
      log_std: -0.5
      input_variance: 0.25
      layers {
        shared: [{flatten {}}]
        actor: [{linear {size: 64}}, {tanh {}}, {linear {size: 64}}, {tanh {}}]
        critic: [{linear {size: 64}}, {layer_norm {}}, {relu {}},
                 {linear {size: 64}}, {layer_norm {}}, {relu {}}]
      }
    }
    optimizer { learning_rate {start: 7e-4, end: 0} max_gradient_norm: 0.5 }
    rollout { shards: 4 envs_per_shard: 4 steps: 256 })";

void FillFrom(schema::Message& defaults, schema::Message& message) {
  const auto& fields = *message.GetReflection();
  std::vector<const schema::Field*> given;
  fields.ListFields(defaults, &given);
  for (const schema::Field* field : given) {
    const schema::Oneof* oneof = field->real_containing_oneof();
    if (oneof != nullptr ? !fields.HasOneof(message, oneof) : !schema::IsSet(message, *field)) {
      fields.SwapFields(&message, &defaults, {field});
    } else if (oneof == nullptr && !field->is_repeated() && field->message_type() != nullptr &&
               field->message_type() != v1::Schedule::descriptor()) {
      FillFrom(*fields.MutableMessage(&defaults, field), *fields.MutableMessage(&message, field));
    }
  }
}

}  // namespace

void ApplyDefaults(v1::JobSpec& job) {
  if (job.algorithm_case() == v1::JobSpec::ALGORITHM_NOT_SET) job.mutable_ppo();
  v1::JobSpec defaults;
  ABSL_CHECK(google::protobuf::TextFormat::ParseFromString(
      job.has_ppo() ? kPpoDefaults : kTraceRuleDefaults, &defaults));
  // A job's own model starts with the same weights under every algorithm.
  if (job.model().form_case() != v1::ModelSpec::FORM_NOT_SET) {
    defaults.mutable_model()->clear_input_variance();
  }
  if (job.model().has_init_from()) defaults.mutable_model()->clear_log_std();
  FillFrom(defaults, job);
}

}  // namespace eligo
