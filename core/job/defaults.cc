#include "core/job/defaults.h"

#include <vector>

#include "core/job/model.h"
#include "core/job/ppo_defaults.h"
#include "core/job/sac_defaults.h"
#include "core/job/schema.h"
#include "core/job/starting_defaults.h"

namespace eligo {
namespace {

// Whether its parts have defaults one by one.
bool IsSection(const schema::Field& field) {
  return !field.is_repeated() && field.message_type() != nullptr &&
         field.message_type() != v1::Schedule::descriptor() &&
         field.message_type() != v1::LayersSpec::descriptor();
}

void FillFrom(schema::Message& defaults, schema::Message& message) {
  const auto& fields = *message.GetReflection();
  std::vector<const schema::Field*> given;
  fields.ListFields(defaults, &given);
  for (const schema::Field* field : given) {
    const schema::Oneof* oneof = field->real_containing_oneof();
    if (oneof != nullptr ? !fields.HasOneof(message, oneof) : !schema::IsSet(message, *field)) {
      fields.SwapFields(&message, &defaults, {field});
    } else if (schema::IsSet(message, *field) && IsSection(*field)) {
      FillFrom(*fields.MutableMessage(&defaults, field), *fields.MutableMessage(&message, field));
    }
  }
}

// Such an operation would be wrong on a normalised observation.
bool TakesValuesAsTheyAre(const v1::Node& node) {
  return node.has_where() || node.has_positive() || node.has_embedding() || node.has_trunc() ||
         node.has_log() || node.has_sqrt() || node.has_reciprocal() || node.has_matmul();
}

}  // namespace

void ApplyDefaults(v1::JobSpec& job) {
  if (job.algorithm_case() == v1::JobSpec::ALGORITHM_NOT_SET) job.mutable_ppo();
  v1::JobSpec defaults;
  if (job.has_ppo()) {
    defaults = PpoDefaults(job);
  } else if (job.has_sac()) {
    defaults = SacDefaults(job);
  } else if (!job.model().has_init_from()) {
    defaults.mutable_model()->set_log_std(0);
  }
  AddStartingDefaults(job, defaults);
  // A job's own model starts with the same weights under every algorithm.
  if (job.model().form_case() != v1::ModelSpec::FORM_NOT_SET) {
    defaults.mutable_model()->clear_input_variance();
  } else if (!job.env().has_builtin() && !job.env().has_plugin() &&
             job.normalize().version() != 1) {
    // That version is for repeating an old run.
    defaults.mutable_model()->set_convolve_images(true);
  }
  if (job.model().graph().has_module() || !job.normalize().masks().empty() ||
      AnyNode(job.model(), TakesValuesAsTheyAre)) {
    defaults.mutable_normalize()->set_by_use(true);
  }
  FillFrom(defaults, job);
}

}  // namespace eligo
