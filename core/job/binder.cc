#include "core/job/binder.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/status_macros.h"
#include "core/job/scalars.h"
#include "core/job/wording.h"

namespace eligo {
namespace {

using schema::Descriptor;
using schema::Field;
using schema::kNoIndex;
using schema::Message;
using Fields = google::protobuf::Reflection;
using Kind = YamlNode::Kind;

template <typename Integer>
absl::StatusOr<Integer> ParseSized(std::string_view text, const v1::Rule& rule) {
  ELIGO_ASSIGN_OR_RETURN(const absl::int128 value, ParseInteger(text));
  using Limits = std::numeric_limits<Integer>;
  if (value >= Limits::min() && value <= Limits::max()) return static_cast<Integer>(value);
  return absl::InvalidArgumentError(absl::StrCat(
      "must be from ", rule.has_min() ? static_cast<Integer>(rule.min()) : Limits::min(), " to ",
      rule.has_max() ? static_cast<Integer>(rule.max()) : Limits::max(), ", not ", Quoted(text)));
}

absl::StatusOr<int> ParseEnum(std::string_view text, const google::protobuf::EnumDescriptor& type) {
  const std::vector<std::string> words = schema::EnumWords(type);
  for (size_t i = 0; i < words.size(); ++i) {
    const auto& value = *type.value(i + 1);
    if (absl::EqualsIgnoreCase(text, words[i]) || text == value.name()) return value.number();
  }
  const std::vector<std::string_view> names(words.begin(), words.end());
  return absl::InvalidArgumentError(
      absl::StrCat("cannot be ", Quoted(text), "; ", SuggestName(text, names)));
}

// Leaves the message as it was if the text does not fit the field's type.
absl::Status StoreScalar(const std::string& text, Message& message, const Field& field, int index) {
  const Fields& fields = *message.GetReflection();
  const v1::Rule& rule = schema::RuleOf(field);
  const auto store = [&](const auto& value, auto set, auto add, auto replace) {
    if (!value.ok()) return value.status();
    if (index != kNoIndex) {
      (fields.*replace)(&message, &field, index, *value);
    } else {
      (fields.*(field.is_repeated() ? add : set))(&message, &field, *value);
    }
    return absl::OkStatus();
  };
  using SetString = void (Fields::*)(Message*, const Field*, std::string) const;
  switch (field.cpp_type()) {
    case Field::CPPTYPE_INT32:
      return store(ParseSized<int32_t>(text, rule), &Fields::SetInt32, &Fields::AddInt32,
                   &Fields::SetRepeatedInt32);
    case Field::CPPTYPE_INT64:
      return store(ParseSized<int64_t>(text, rule), &Fields::SetInt64, &Fields::AddInt64,
                   &Fields::SetRepeatedInt64);
    case Field::CPPTYPE_UINT32:
      return store(ParseSized<uint32_t>(text, rule), &Fields::SetUInt32, &Fields::AddUInt32,
                   &Fields::SetRepeatedUInt32);
    case Field::CPPTYPE_UINT64:
      return store(ParseSized<uint64_t>(text, rule), &Fields::SetUInt64, &Fields::AddUInt64,
                   &Fields::SetRepeatedUInt64);
    case Field::CPPTYPE_FLOAT:
      return store(ParseReal(text), &Fields::SetFloat, &Fields::AddFloat,
                   &Fields::SetRepeatedFloat);
    case Field::CPPTYPE_DOUBLE:
      return store(ParseReal(text), &Fields::SetDouble, &Fields::AddDouble,
                   &Fields::SetRepeatedDouble);
    case Field::CPPTYPE_BOOL:
      return store(ParseFlag(text), &Fields::SetBool, &Fields::AddBool, &Fields::SetRepeatedBool);
    case Field::CPPTYPE_ENUM:
      return store(ParseEnum(text, *field.enum_type()), &Fields::SetEnumValue,
                   &Fields::AddEnumValue, &Fields::SetRepeatedEnumValue);
    default:
      return store(absl::StatusOr<std::string>(text), static_cast<SetString>(&Fields::SetString),
                   &Fields::AddString, &Fields::SetRepeatedString);
  }
}

// What a scalar or a wrapped list takes.
std::string Wanted(const Field& field) {
  switch (field.cpp_type()) {
    case Field::CPPTYPE_MESSAGE:
      return "a list";
    case Field::CPPTYPE_STRING:
      return "text";
    case Field::CPPTYPE_BOOL:
      return "true or false";
    case Field::CPPTYPE_ENUM:
      return absl::StrJoin(schema::EnumWords(*field.enum_type()), " or ");
    case Field::CPPTYPE_FLOAT:
    case Field::CPPTYPE_DOUBLE:
      return "a number";
    default:
      return "a whole number";
  }
}

// Whether an empty value can only mean "none" or "{}". In `max_gradient_norm: null` it might mean
// the default, or no clipping.
bool TakesNull(const Field& field) {
  const v1::Rule& rule = schema::RuleOf(field);
  return !rule.has_fallback() || rule.fallback() == "{}";
}

// The paths at which the job's sections have a field of this name.
std::vector<std::string> PathsOf(std::string_view key) {
  std::vector<std::string> paths;
  const Descriptor& job = *v1::JobSpec::descriptor();
  if (job.FindFieldByName(key) != nullptr) paths.emplace_back(key);
  for (int i = 0; i < job.field_count(); ++i) {
    const Descriptor* section = job.field(i)->message_type();
    if (section != nullptr && section->FindFieldByName(key) != nullptr) {
      paths.push_back(absl::StrCat(job.field(i)->name(), ".", key));
    }
  }
  return paths;
}

// In [1,024] YAML sees two numbers, and nobody means the second.
bool IsDigitGroup(const YamlNode& item) {
  return item.text.size() == 3 && item.text[0] == '0' && !item.quoted &&
         std::ranges::all_of(item.text, absl::ascii_isdigit);
}

}  // namespace

absl::StatusOr<const Field*> Binder::FindField(const Descriptor& type, std::string_view key,
                                               int line, const std::string& path) const {
  if (const Field* field = type.FindFieldByName(key)) return field;
  const std::vector<std::string_view> names = schema::FieldNames(type);
  std::string advice = SuggestName(key, names);
  if (const std::vector<std::string> paths = PathsOf(key); !paths.empty()) {
    absl::StrAppend(&advice, " (there is ", absl::StrJoin(paths, " and "), ")");
  } else if (absl::StrContains(key, ':')) {
    advice = "put a space after the colon";
  }
  return source_.Error(line, absl::StrCat("unknown key ", Quoted(key), path.empty() ? "" : " in ",
                                          path, "; ", advice));
}

absl::Status Binder::BindMessage(const YamlNode& node, Message& message, const std::string& path) {
  const Descriptor& type = *message.GetDescriptor();
  if (node.kind == Kind::kMapping) return BindEntries(node, message, path);
  if (node.kind == Kind::kNull) return absl::OkStatus();
  if (const Field* list = schema::WrappedList(type)) return BindField(node, message, *list, path);
  if (&type == v1::EnvSpec::descriptor()) {
    return Mismatch(node, "a mapping such as {builtin: CartPole-v1}", path);
  }
  if (&type == v1::Schedule::descriptor()) {
    if (node.kind == Kind::kList) return Mismatch(node, "a number or {start, end}", path);
    return BindValue(node, message, *type.FindFieldByName("start"), kNoIndex, path);
  }
  if (schema::IsChoice(type)) return BindChoice(node, message, path);
  if (node.kind == Kind::kScalar && type.real_oneof_decl_count() == 1 && !path.empty()) {
    return BindBareWord(node, message, path);
  }
  if (type.field_count() == 0) return Mismatch(node, "empty", path);
  return Mismatch(node, "a mapping with keys from " + absl::StrJoin(schema::FieldNames(type), ", "),
                  path);
}

absl::Status Binder::BindEntries(const YamlNode& node, Message& message, const std::string& path) {
  for (const auto& [key, value] : node.entries) {
    ELIGO_ASSIGN_OR_RETURN(const Field* field,
                           FindField(*message.GetDescriptor(), key->text, key->line, path));
    const std::string inner = schema::FieldPath(path, *field);
    places_[inner] = source_.At(key->line);
    const schema::Oneof* oneof = field->real_containing_oneof();
    if (value->kind == Kind::kNull) {
      if (!TakesNull(*field)) {
        return source_.Error(key->line,
                             inner + " has no value; give one, or remove the key for the default");
      }
      if (oneof == nullptr || field->message_type() == nullptr) continue;
    }
    if (oneof != nullptr) {
      if (const Field* rival = message.GetReflection()->GetOneofFieldDescriptor(message, oneof)) {
        return source_.Error(key->line,
                             absl::StrCat(path, " has both ", rival->name(), " and ", field->name(),
                                          ", but takes only one of them"));
      }
    }
    ELIGO_RETURN_IF_ERROR(BindField(*value, message, *field, inner));
  }
  return absl::OkStatus();
}

absl::Status Binder::BindChoice(const YamlNode& node, Message& message, const std::string& path) {
  const Descriptor& type = *message.GetDescriptor();
  std::vector<std::string> wanted;
  for (int i = 0; i < type.field_count(); ++i) {
    const Field& member = *type.field(i);
    const absl::Status status = BindField(node, message, member, path);
    // The list's own error, or the one about a comma, says more than the choice can.
    const bool is_meant = node.kind == Kind::kList || absl::StrContains(node.text, ',');
    if (status.ok() || (is_meant && member.message_type() != nullptr)) return status;
    wanted.push_back(Wanted(member));
  }
  return Mismatch(node, absl::StrJoin(wanted, ", or "), path);
}

absl::Status Binder::BindBareWord(const YamlNode& node, Message& message, const std::string& path) {
  const schema::Oneof& oneof = *message.GetDescriptor()->real_oneof_decl(0);
  for (int i = 0; i < oneof.field_count(); ++i) {
    const Field& member = *oneof.field(i);
    if (absl::EqualsIgnoreCase(node.text, member.name())) {
      return BindField({.line = node.line}, message, member, schema::FieldPath(path, member));
    }
  }
  return source_.Error(node.line, absl::StrCat(path, " cannot be ", Quoted(node.text), "; ",
                                               SuggestName(node.text, schema::FieldNames(oneof))));
}

absl::Status Binder::BindField(const YamlNode& node, Message& message, const Field& field,
                               const std::string& path) {
  message.GetReflection()->ClearField(&message, &field);
  if (field.is_map()) {
    if (node.kind != Kind::kMapping) return Mismatch(node, "a mapping", path);
    for (const auto& [key, value] : node.entries) {
      Message& entry = schema::AddMapEntry(message, field, key->text);
      v1::Value* const option = schema::OptionIn(entry);
      ELIGO_RETURN_IF_ERROR(option != nullptr
                                ? BindOption(*value, *option, path)
                                : BindValue(*value, entry, *field.message_type()->map_value(),
                                            kNoIndex, absl::StrCat(path, " ", Quoted(key->text))));
    }
    return absl::OkStatus();
  }
  if (!field.is_repeated() || node.kind == Kind::kScalar) {
    return BindValue(node, message, field, kNoIndex, path);
  }
  if (node.kind != Kind::kList) return Mismatch(node, "a list", path);
  for (int i = 0; i < std::ssize(node.items); ++i) {
    const YamlNode& item = *node.items[i];
    if (i > 0 && IsDigitGroup(item) && field.cpp_type() != Field::CPPTYPE_STRING) {
      const YamlNode number = {Kind::kScalar, item.line, node.items[i - 1]->text + "," + item.text};
      return BindValue(number, message, field, kNoIndex, schema::ElementPath(path, i - 1));
    }
    const std::string element = schema::ElementPath(path, i);
    places_[element] = source_.At(item.line);
    ELIGO_RETURN_IF_ERROR(BindValue(item, message, field, kNoIndex, element));
  }
  return absl::OkStatus();
}

absl::Status Binder::BindValue(const YamlNode& node, Message& message, const Field& field,
                               int index, const std::string& path) {
  if (field.message_type() != nullptr) {
    const Fields& fields = *message.GetReflection();
    Message* inner = index != kNoIndex     ? fields.MutableRepeatedMessage(&message, &field, index)
                     : field.is_repeated() ? fields.AddMessage(&message, &field)
                                           : fields.MutableMessage(&message, &field);
    inner->Clear();
    return BindMessage(node, *inner, path);
  }
  if (node.kind != Kind::kScalar) return Mismatch(node, Wanted(field), path);
  const absl::Status status = StoreScalar(node.text, message, field, index);
  return status.ok() ? status : source_.Error(node.line, absl::StrCat(path, " ", status.message()));
}

absl::Status Binder::BindOption(const YamlNode& node, v1::Value& value, const std::string& path) {
  value.Clear();
  if (node.kind == Kind::kList) {
    v1::Value::List& list = *value.mutable_list();
    for (const YamlTree& item : node.items) {
      ELIGO_RETURN_IF_ERROR(BindOption(*item, *list.add_items(), path));
    }
  } else if (node.kind == Kind::kMapping) {
    auto& entries = *value.mutable_map()->mutable_entries();
    for (const YamlNode::Entry& entry : node.entries) {
      ELIGO_RETURN_IF_ERROR(BindOption(*entry.value, entries[entry.key->text], path));
    }
  } else if (node.quoted) {
    value.set_text(node.text);
  } else if (node.kind == Kind::kScalar) {
    absl::StatusOr<v1::Value> typed = ParseUntyped(node.text);
    absl::Status status = typed.status();
    if (typed.ok() && typed->has_text()) status = CheckUnambiguous(node.text);
    if (!status.ok() && !(typed.ok() && means_text_(node.text))) {
      return source_.Error(node.line, absl::StrCat("a value in ", path, " ", status.message()));
    }
    value = *std::move(typed);
  }
  return absl::OkStatus();
}

absl::Status Binder::Mismatch(const YamlNode& node, std::string_view wanted,
                              const std::string& path) const {
  const std::string found = node.kind == Kind::kScalar    ? Quoted(node.text)
                            : node.kind == Kind::kList    ? "a list"
                            : node.kind == Kind::kMapping ? "a mapping"
                                                          : "empty";
  return source_.Error(node.line, absl::StrCat(path.empty() ? "the job" : path, " must be ", wanted,
                                               ", not ", found));
}

}  // namespace eligo
