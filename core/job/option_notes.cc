#include "core/job/option_notes.h"

#include <string>
#include <utility>

namespace eligo {
namespace {

void DropNotes(google::protobuf::Map<std::string, v1::Value>& entries);

void DropNotes(v1::Value& value) {
  if (const auto& entries = value.map().entries();
      entries.contains("__type__") && entries.contains("value")) {
    v1::Value plain = entries.at("value");
    value = std::move(plain);
  }
  if (value.has_map()) DropNotes(*value.mutable_map()->mutable_entries());
  if (!value.has_list()) return;
  for (v1::Value& item : *value.mutable_list()->mutable_items()) DropNotes(item);
}

void DropNotes(google::protobuf::Map<std::string, v1::Value>& entries) {
  entries.erase("__keys__");
  for (auto& [key, value] : entries) DropNotes(value);
}

}  // namespace

void DropOptionNotes(v1::JobSpec& spec) {
  DropNotes(*spec.mutable_env()->mutable_options());
  if (spec.has_evaluation()) DropNotes(*spec.mutable_evaluation()->mutable_options());
  for (v1::Stage& stage : *spec.mutable_curriculum()) DropNotes(*stage.mutable_options());
}

}  // namespace eligo
