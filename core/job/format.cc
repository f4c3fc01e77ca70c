// FormatJob: a job in its short forms, with each part on one line where that fits.
#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/job/job_file.h"
#include "core/job/scalars.h"
#include "core/job/schema.h"
#include "google/protobuf/text_format.h"

namespace eligo {
namespace {

using schema::Field;
using schema::Message;

constexpr size_t kColumns = 100;

// A value, and the parts that it can be broken into when it is too long for a line.
struct Layout {
  std::string line;
  std::vector<Layout> parts;
  std::string key;  // Set by the mapping that it is a part of.
};

Layout Collection(std::string_view brackets, std::vector<Layout> parts) {
  std::string line(1, brackets.front());
  for (const Layout& part : parts) {
    absl::StrAppend(&line, line.size() > 1 ? ", " : "", part.key, part.key.empty() ? "" : ": ",
                    part.line);
  }
  return {line + brackets.back(), std::move(parts)};
}

// In quotes, unless every YAML reader takes it for text as it is.
std::string Text(std::string_view text) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("_-./", c);
  };
  const std::string word = absl::AsciiStrToLower(text);
  if (!text.empty() && absl::ascii_isalpha(text.front()) && std::ranges::all_of(text, is_plain) &&
      CheckUnambiguous(text).ok() && word != "null" && word != "y" && word != "n") {
    return std::string(text);
  }
  std::string quoted = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += absl::ascii_iscntrl(c) ? absl::StrCat("\\x", absl::Hex(c, absl::kZeroPad2))
                                     : std::string(1, c);
  }
  return quoted + '"';
}

Layout LayOutField(const Message& message, const Field& field);

Layout LayOutOption(const v1::Value& value) {
  switch (value.kind_case()) {
    case v1::Value::kFlag:
      return {value.flag() ? "true" : "false"};
    case v1::Value::kInteger:
      return {absl::StrCat(value.integer())};
    case v1::Value::kReal: {
      const std::string text = FormatReal(value.real());
      return {absl::StrContains(text, '.') ? text : text + ".0"};
    }
    case v1::Value::kText:
      return {Text(value.text())};
    case v1::Value::kList: {
      std::vector<Layout> parts;
      for (const v1::Value& item : value.list().items()) parts.push_back(LayOutOption(item));
      return Collection("[]", std::move(parts));
    }
    case v1::Value::kMap:
      return LayOutField(value.map(), *v1::Value::Map::descriptor()->field(0));
    case v1::Value::KIND_NOT_SET:
      break;
  }
  return {"null"};
}

Layout LayOutMessage(const Message& message);

// A field's one value, or the element at `index`.
Layout LayOutValue(const Message& message, const Field& field, int index) {
  const auto& fields = *message.GetReflection();
  const bool only = index == schema::kNoIndex;
  switch (field.cpp_type()) {
    case Field::CPPTYPE_MESSAGE:
      if (field.message_type() == v1::Value::descriptor()) {
        return LayOutOption(
            google::protobuf::DownCastMessage<v1::Value>(fields.GetMessage(message, &field)));
      }
      return LayOutMessage(only ? fields.GetMessage(message, &field)
                                : fields.GetRepeatedMessage(message, &field, index));
    case Field::CPPTYPE_STRING:
      return {Text(only ? fields.GetString(message, &field)
                        : fields.GetRepeatedString(message, &field, index))};
    case Field::CPPTYPE_DOUBLE:
      return {FormatReal(only ? fields.GetDouble(message, &field)
                              : fields.GetRepeatedDouble(message, &field, index))};
    case Field::CPPTYPE_ENUM:
      return {schema::EnumWord(*(only ? fields.GetEnum(message, &field)
                                      : fields.GetRepeatedEnum(message, &field, index)))};
    default: {
      Layout layout;
      google::protobuf::TextFormat::PrintFieldValueToString(message, &field, index, &layout.line);
      return layout;
    }
  }
}

Layout LayOutField(const Message& message, const Field& field) {
  if (field.is_map()) {
    std::vector<Layout> parts;
    const schema::Descriptor& type = *field.message_type();
    for (int i = 0; i < message.GetReflection()->FieldSize(message, &field); ++i) {
      const Message& entry = message.GetReflection()->GetRepeatedMessage(message, &field, i);
      parts.emplace_back(LayOutValue(entry, *type.map_value(), schema::kNoIndex)).key =
          LayOutValue(entry, *type.map_key(), schema::kNoIndex).line;
    }
    std::ranges::sort(parts, {}, &Layout::key);
    return Collection("{}", std::move(parts));
  }
  if (!field.is_repeated()) return LayOutValue(message, field, schema::kNoIndex);
  std::vector<Layout> parts(message.GetReflection()->FieldSize(message, &field));
  for (size_t i = 0; i < parts.size(); ++i) parts[i] = LayOutValue(message, field, i);
  return Collection("[]", std::move(parts));
}

Layout LayOutMessage(const Message& message) {
  const schema::Descriptor& type = *message.GetDescriptor();
  if (const Field* list = schema::WrappedList(type)) return LayOutField(message, *list);
  std::vector<Layout> parts;
  const Field* last = nullptr;
  for (int i = 0; i < type.field_count(); ++i) {
    if (!schema::IsSet(message, *type.field(i))) continue;
    last = type.field(i);
    parts.emplace_back(LayOutField(message, *last)).key = last->name();
  }
  if (parts.size() == 1) {
    const Layout& part = parts.front();
    if (schema::IsChoice(type) || (&type == v1::Schedule::descriptor() && part.key == "start")) {
      return {part.line, part.parts};
    }
    if (last->real_containing_oneof() != nullptr && part.line == "{}") return {part.key};
  }
  return Collection("{}", std::move(parts));
}

// Writes each part on a line of its own. The first goes on where `out` ends.
void WriteParts(const Layout& layout, size_t indent, std::string& out) {
  for (const Layout& part : layout.parts) {
    if (&part != &layout.parts.front()) out.append(indent, ' ');
    const std::string head = part.key.empty() ? "-" : part.key + ":";
    if (part.parts.empty() || indent + head.size() + 1 + part.line.size() <= kColumns) {
      absl::StrAppend(&out, head, " ", part.line, "\n");
    } else {
      absl::StrAppend(&out, head, part.key.empty() ? " " : "\n" + std::string(indent + 2, ' '));
      WriteParts(part, indent + 2, out);
    }
  }
}

// Goes into each section, into the model's form and the options, and into whatever is long.
void ListParts(const Layout& layout, const std::string& prefix, std::vector<Setting>& settings) {
  for (size_t i = 0; i < layout.parts.size(); ++i) {
    const Layout& part = layout.parts[i];
    const std::string path = prefix + (part.key.empty() ? absl::StrCat(i) : part.key);
    const bool opens = prefix.empty() || prefix == "model." || prefix == "env.";
    if (part.parts.empty() || (!opens && part.line.size() <= kColumns)) {
      settings.push_back({path, part.line});
    } else {
      ListParts(part, path + ".", settings);
    }
  }
}

}  // namespace

std::vector<Setting> ListSettings(const v1::JobSpec& spec) {
  std::vector<Setting> settings;
  ListParts(LayOutMessage(spec), "", settings);
  return settings;
}

std::string FormatJob(const v1::JobSpec& spec) {
  std::string out;
  WriteParts(LayOutMessage(spec), 0, out);
  return out;
}

}  // namespace eligo
