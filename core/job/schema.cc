#include "core/job/schema.h"

#include <algorithm>

#include "absl/log/absl_check.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/text_format.h"

namespace eligo::schema {
namespace {

void SetIfAbsent(Message& message, const Field& field, std::string_view value) {
  if (IsSet(message, field)) return;
  const std::string text = absl::StrCat(field.name(), ": ", value);
  ABSL_CHECK(google::protobuf::TextFormat::MergeFromString(text, &message)) << field.full_name();
}

}  // namespace

const v1::Rule& RuleOf(const Field& field) { return field.options().GetExtension(v1::rule); }

bool IsSet(const Message& message, const Field& field) {
  const auto& reflection = *message.GetReflection();
  return field.is_repeated() ? reflection.FieldSize(message, &field) > 0
                             : reflection.HasField(message, &field);
}

void ApplyFallback(Message& message, const Field& field) {
  if (RuleOf(field).has_fallback()) SetIfAbsent(message, field, RuleOf(field).fallback());
}

void ApplyBefore(Message& message, const Field& field) {
  if (RuleOf(field).has_before()) SetIfAbsent(message, field, RuleOf(field).before());
}

void VisitFields(Message& message,
                 absl::FunctionRef<void(Message&, const Field&, const std::string&)> visit,
                 const std::string& path) {
  const auto& fields = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field& field = *message.GetDescriptor()->field(i);
    const std::string here = FieldPath(path, field);
    visit(message, field, here);
    if (field.message_type() == nullptr || field.is_map() || !IsSet(message, field)) continue;
    if (!field.is_repeated()) VisitFields(*fields.MutableMessage(&message, &field), visit, here);
    for (int k = 0; field.is_repeated() && k < fields.FieldSize(message, &field); ++k) {
      VisitFields(*fields.MutableRepeatedMessage(&message, &field, k), visit, ElementPath(here, k));
    }
  }
}

Message& MapEntry(Message& message, const Field& map, std::string_view key) {
  const auto& fields = *message.GetReflection();
  const Field* key_field = map.message_type()->map_key();
  for (int i = 0; i < fields.FieldSize(message, &map); ++i) {
    Message& entry = *fields.MutableRepeatedMessage(&message, &map, i);
    if (entry.GetReflection()->GetString(entry, key_field) == key) return entry;
  }
  return AddMapEntry(message, map, key);
}

Message& AddMapEntry(Message& message, const Field& map, std::string_view key) {
  Message& entry = *message.GetReflection()->AddMessage(&message, &map);
  entry.GetReflection()->SetString(&entry, map.message_type()->map_key(), std::string(key));
  return entry;
}

v1::Value* OptionIn(Message& entry) {
  const Field* value = entry.GetDescriptor()->map_value();
  if (value->message_type() != v1::Value::descriptor()) return nullptr;
  return google::protobuf::DownCastMessage<v1::Value>(
      entry.GetReflection()->MutableMessage(&entry, value));
}

const Field* WrappedList(const Descriptor& type) {
  if (type.field_count() != 1) return nullptr;
  const Field* field = type.field(0);
  return field->is_repeated() && field->name() == "values" ? field : nullptr;
}

bool IsChoice(const Descriptor& type) {
  if (type.real_oneof_decl_count() != 1) return false;
  for (int i = 0; i < type.field_count(); ++i) {
    const Field& field = *type.field(i);
    if (field.real_containing_oneof() == nullptr) return false;
    if (field.message_type() != nullptr && !WrappedList(*field.message_type())) return false;
  }
  return true;
}

std::string EnumWord(const google::protobuf::EnumValueDescriptor& value) {
  // The first value is always PREFIX_UNSPECIFIED.
  const size_t prefix = value.type()->value(0)->name().rfind('_') + 1;
  return absl::AsciiStrToLower(value.name().substr(prefix));
}

std::vector<std::string> EnumWords(const google::protobuf::EnumDescriptor& type) {
  std::vector<std::string> words;
  for (int i = 1; i < type.value_count(); ++i) words.push_back(EnumWord(*type.value(i)));
  return words;
}

std::string FieldPath(std::string_view parent, const Field& field) {
  const Descriptor& owner = *field.containing_type();
  if (WrappedList(owner) != nullptr || IsChoice(owner)) return std::string(parent);
  return absl::StrCat(parent, parent.empty() ? "" : ".", field.name());
}

std::string ElementPath(std::string_view list, int index) {
  return absl::StrCat(list, "[", index, "]");
}

}  // namespace eligo::schema
