// How the job file spells the messages of job.proto. Reading, checking and writing all ask here, so
// a new field or operation needs no code of its own.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "eligo/v1/job.pb.h"
#include "eligo/v1/rule.pb.h"
#include "google/protobuf/descriptor.h"
#include "google/protobuf/message.h"

namespace eligo::schema {

using Descriptor = google::protobuf::Descriptor;
using Field = google::protobuf::FieldDescriptor;
using Message = google::protobuf::Message;
using Oneof = google::protobuf::OneofDescriptor;

// As an index: the field's only value, or a new element at the end of a repeated one.
inline constexpr int kNoIndex = -1;

const v1::Rule& RuleOf(const Field& field);

// Whether the field has a value or an element.
bool IsSet(const Message& message, const Field& field);

// Gives a field its rule's fallback, unless it is set or has none.
void ApplyFallback(Message& message, const Field& field);

// The same for its rule's `before`.
void ApplyBefore(Message& message, const Field& field);

// Calls `visit` for every field of the message, set or not, and then goes into the messages that
// the field holds. Maps are not entered.
void VisitFields(
    Message& message,
    absl::FunctionRef<void(Message& owner, const Field& field, const std::string& path)> visit,
    const std::string& path = "");

// The entry of a map that has this key, which is added if there is none.
Message& MapEntry(Message& message, const Field& map, std::string_view key);
// The same for a key that is known to be new.
Message& AddMapEntry(Message& message, const Field& map, std::string_view key);
// Its value, in a map of options. Null in any other.
v1::Value* OptionIn(Message& entry);

// The field of a message that is nothing but `repeated ... values`, and is written as a plain list.
// Null for any other.
const Field* WrappedList(const Descriptor& type);

// Whether the message is nothing but a oneof of scalars and wrapped lists, and is written as its
// member's value alone.
bool IsChoice(const Descriptor& type);

// "adam" for OPTIMIZER_KIND_ADAM.
std::string EnumWord(const google::protobuf::EnumValueDescriptor& value);

// Those of all values but the unspecified one.
std::vector<std::string> EnumWords(const google::protobuf::EnumDescriptor& type);

template <typename DescriptorOrOneof>
std::vector<std::string_view> FieldNames(const DescriptorOrOneof& type) {
  std::vector<std::string_view> names(type.field_count());
  for (int i = 0; i < type.field_count(); ++i) names[i] = type.field(i)->name();
  return names;
}

// Paths are as a user sees the job, "model.mlp.hidden[1]", without the fields that it leaves out.
std::string FieldPath(std::string_view parent, const Field& field);
std::string ElementPath(std::string_view list, int index);

}  // namespace eligo::schema
