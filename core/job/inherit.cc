#include "core/job/inherit.h"

#include <google/protobuf/util/message_differencer.h>

#include <memory>
#include <string>
#include <vector>

#include "core/job/option_notes.h"
#include "core/job/schema.h"

namespace eligo {
namespace {

using schema::Field;
using schema::Message;
using OptionMap = google::protobuf::Map<std::string, v1::Value>;

// Whether it is written as one value, whose parts mean something only together.
bool IsOneValue(const schema::Descriptor* type) {
  return type == nullptr || type == v1::Schedule::descriptor() ||
         schema::WrappedList(*type) != nullptr || schema::IsChoice(*type);
}

void InheritOptions(const OptionMap& stored, OptionMap& options) {
  for (const auto& [key, value] : stored) {
    v1::Value& own = options.try_emplace(key, value).first->second;
    if (!own.map().entries().empty()) {
      InheritOptions(value.map().entries(), *own.mutable_map()->mutable_entries());
    }
  }
}

bool SameOptions(const OptionMap& one, const OptionMap& other) {
  v1::Value::Map maps[2];
  *maps[0].mutable_entries() = one;
  *maps[1].mutable_entries() = other;
  return google::protobuf::util::MessageDifferencer::Equals(maps[0], maps[1]);
}

// Takes what it needs out of `stored`.
void InheritFields(Message& stored, const Places& named, Message& job, const std::string& path) {
  const auto& fields = *job.GetReflection();
  std::vector<const Field*> present;
  fields.ListFields(stored, &present);
  for (const Field* field : present) {
    const std::string here = schema::FieldPath(path, *field);
    if (!schema::IsSet(job, *field)) {
      const schema::Oneof* oneof = field->real_containing_oneof();
      const bool replaced = oneof != nullptr && fields.HasOneof(job, oneof);
      const bool removed = named.contains(here) && schema::RuleOf(*field).fallback() != "{}";
      if (!replaced && !removed) fields.SwapFields(&job, &stored, {field});
    } else if (field->is_map() || IsOneValue(field->message_type())) {
      continue;
    } else if (!field->is_repeated()) {
      InheritFields(*fields.MutableMessage(&stored, field), named,
                    *fields.MutableMessage(&job, field), here);
    } else if (const int size = fields.FieldSize(job, field);
               size == fields.FieldSize(stored, field)) {
      for (int i = 0; i < size; ++i) {
        InheritFields(*fields.MutableRepeatedMessage(&stored, field, i), named,
                      *fields.MutableRepeatedMessage(&job, field, i), schema::ElementPath(here, i));
      }
    }
  }
}

}  // namespace

void InheritSettings(const v1::JobSpec& stored, const Places& named, v1::JobSpec& job) {
  v1::JobSpec kept = stored;
  kept.mutable_env()->clear_code();
  kept.clear_stop();
  if (stored.stop().has_steps()) kept.mutable_stop()->set_steps(stored.stop().steps());
  if (!job.env().options().empty()) {
    InheritOptions(stored.env().options(), *job.mutable_env()->mutable_options());
  }
  if (!job.evaluation().options().empty()) {
    InheritOptions(stored.evaluation().options(), *job.mutable_evaluation()->mutable_options());
  }
  if (!job.env().metrics().empty()) {
    const auto& metrics = stored.env().metrics();
    job.mutable_env()->mutable_metrics()->insert(metrics.begin(), metrics.end());
  }
  InheritFields(kept, named, job, "");
  // A run whose options have no notes goes on without them.
  v1::JobSpec plain = job;
  DropOptionNotes(plain);
  if (SameOptions(plain.env().options(), stored.env().options())) {
    *job.mutable_env()->mutable_options() = stored.env().options();
  }
  if (job.has_evaluation() &&
      SameOptions(plain.evaluation().options(), stored.evaluation().options())) {
    *job.mutable_evaluation()->mutable_options() = stored.evaluation().options();
  }
}

}  // namespace eligo
