#include "core/job/variation.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/status_macros.h"
#include "core/job/scalars.h"
#include "core/job/wording.h"
#include "core/job/yaml_tree.h"
#include "utf8_validity.h"

namespace eligo {
namespace {

using OrderedJson = nlohmann::ordered_json;

// YAML on one line, in which each scalar is quoted or not as it was.
std::string FlowText(const YamlNode& node) {
  std::vector<std::string> parts;
  parts.reserve(node.items.size() + node.entries.size());
  for (const YamlTree& item : node.items) parts.push_back(FlowText(*item));
  for (const auto& [key, value] : node.entries) {
    parts.push_back(absl::StrCat(FlowText(*key), ": ", FlowText(*value)));
  }
  switch (node.kind) {
    case YamlNode::Kind::kScalar:
      return node.quoted ? OrderedJson(node.text).dump() : node.text;
    case YamlNode::Kind::kList:
      return absl::StrCat("[", absl::StrJoin(parts, ", "), "]");
    case YamlNode::Kind::kMapping:
      return absl::StrCat("{", absl::StrJoin(parts, ", "), "}");
    case YamlNode::Kind::kNull:
      break;
  }
  return "null";
}

OrderedJson JsonOf(const YamlNode& node) {
  if (node.kind == YamlNode::Kind::kScalar) {
    const v1::Value typed =
        node.quoted ? v1::Value() : ParseUntyped(node.text).value_or(v1::Value());
    if (typed.has_flag()) return typed.flag();
    if (typed.has_integer()) return typed.integer();
    if (typed.has_real() && std::isfinite(typed.real())) return typed.real();
    return node.text;
  }
  OrderedJson json = node.kind == YamlNode::Kind::kList      ? OrderedJson::array()
                     : node.kind == YamlNode::Kind::kMapping ? OrderedJson::object()
                                                             : OrderedJson();
  for (const YamlTree& item : node.items) json.push_back(JsonOf(*item));
  for (const auto& [key, value] : node.entries) json[key->text] = JsonOf(*value);
  return json;
}

// As the "000" of [10,000].
bool IsThousands(const YamlNode& node) {
  return !node.quoted && node.text.size() == 3 && node.text.starts_with('0') &&
         std::ranges::all_of(node.text, absl::ascii_isdigit);
}

}  // namespace

absl::StatusOr<Variation> ParseVariation(std::string_view flag) {
  const std::string quoted = Quoted(flag);
  const Source source = {"--vary " + quoted.substr(1, quoted.size() - 2), /*has_lines=*/false};
  absl::Status misshapen = source.Error(
      0, "write it as 'path.to.field=[A, B]', with the brackets, and in quotes for the shell");
  const size_t equals = flag.find('=');
  Variation variation = {std::string(absl::StripAsciiWhitespace(flag.substr(0, equals)))};
  if (equals == std::string_view::npos || variation.field.empty() ||
      !utf8_range::IsStructurallyValid(variation.field)) {
    return misshapen;
  }
  ELIGO_ASSIGN_OR_RETURN(const YamlTree list, ReadYaml(flag.substr(equals + 1), source));
  if (list->items.empty()) return misshapen;
  // Quotes mark text only among options. Any other field takes text as it is.
  const bool typed = absl::StrContains(variation.field, ".options.");
  for (const YamlTree& item : list->items) {
    if (IsThousands(*item)) {
      return source.Error(0, "commas separate the values, so write thousands as 10000");
    }
    variation.values.push_back(
        {item->quoted && !typed ? item->text : FlowText(*item), JsonOf(*item).dump()});
  }
  return variation;
}

}  // namespace eligo
