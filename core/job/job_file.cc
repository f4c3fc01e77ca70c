// ParseJob: the file, then each override, then defaults and ranges.
#include "core/job/job_file.h"

#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/base/status_macros.h"
#include "core/job/binder.h"
#include "core/job/defaults.h"
#include "core/job/inherit.h"
#include "core/job/resolve.h"
#include "core/job/schema.h"
#include "core/job/upgrades.h"
#include "core/job/wording.h"
#include "core/job/yaml_tree.h"

namespace eligo {
namespace {

using schema::Field;
using schema::Message;
using Keys = std::span<const std::string>;

// One `--set path=value`. It walks down the path, through defaults where the file left a part out,
// and replaces what is at its end.
class Override {
 public:
  // Without `defaults`, one that changes a part of a default does nothing.
  Override(std::string_view assignment, const v1::JobSpec* defaults, Places& places,
           MeansText means_text)
      : assignment_(assignment),
        defaults_(defaults),
        source_{FlagName(assignment), /*has_lines=*/false},
        binder_(source_, places, means_text),
        places_(places) {}

  absl::Status Apply(v1::JobSpec& spec) {
    const size_t equals = assignment_.find('=');
    const std::vector<std::string> keys = absl::StrSplit(
        absl::StrReplaceAll(absl::StripAsciiWhitespace(assignment_.substr(0, equals)),
                            {{"[", "."}, {"]", ""}}),
        '.');
    if (equals == std::string_view::npos || std::ranges::count(keys, "") > 0) {
      return Error("write it as path.to.field=value");
    }
    if (keys.size() > kMaxJobDepth) {
      return Error(absl::StrCat("nested deeper than the limit of ", kMaxJobDepth, " levels"));
    }
    value_ = assignment_.substr(equals + 1);
    job_ = &spec;
    return EnterMessage(spec, keys, "");
  }

 private:
  static std::string FlagName(std::string_view assignment) {
    const std::string quoted = Quoted(assignment);
    return "--set " + quoted.substr(1, quoted.size() - 2);
  }

  absl::Status EnterMessage(Message& message, Keys keys, const std::string& path) {
    const schema::Descriptor& type = *message.GetDescriptor();
    if (const Field* list = schema::WrappedList(type)) return EnterList(message, *list, keys, path);
    const auto& fields = *message.GetReflection();
    if (schema::IsChoice(type)) {
      const Field* member = fields.GetOneofFieldDescriptor(message, type.real_oneof_decl(0));
      if (member == nullptr || member->message_type() == nullptr) return HasNoParts(path);
      return EnterMessage(*fields.MutableMessage(&message, member), keys, path);
    }
    ELIGO_ASSIGN_OR_RETURN(const Field* field, binder_.FindField(type, keys.front(), 0, path));
    const std::string inner = schema::FieldPath(path, *field);
    keys = keys.subspan(1);
    if (keys.empty()) {
      ELIGO_ASSIGN_OR_RETURN(const YamlTree node, Value(inner, field));
      if (node->kind != YamlNode::Kind::kNull)
        return binder_.BindField(*node, message, *field, inner);
      fields.ClearField(&message, field);
      return absl::OkStatus();
    }
    if (field->is_map()) {
      Message& entry = schema::MapEntry(message, *field, keys.front());
      if (v1::Value* option = schema::OptionIn(entry)) {
        return EnterOption(*option, keys.subspan(1), inner);
      }
      if (keys.size() > 1) return HasNoParts(absl::StrCat(inner, ".", keys.front()));
      ELIGO_ASSIGN_OR_RETURN(const YamlTree node, Value(inner, nullptr));
      return binder_.BindField(*node, entry, *field->message_type()->map_value(), inner);
    }
    if (const schema::Oneof* oneof = field->real_containing_oneof();
        oneof != nullptr && field->message_type() != nullptr) {
      const Field* rival = fields.GetOneofFieldDescriptor(message, oneof);
      if (rival != nullptr && rival != field) {
        return Error(absl::StrCat("the job has ", schema::FieldPath(path, *rival), ", not ", inner,
                                  "; to drop that and its settings, first set ", inner, "={}"));
      }
    }
    const Field* section = v1::JobSpec::descriptor()->FindFieldByName(path);
    if (section != nullptr && !field->is_repeated() && field->message_type() != nullptr &&
        !fields.HasField(message, field)) {
      if (defaults_ == nullptr) return absl::OkStatus();
      TakeDefault(*section, message, *field);
    }
    schema::ApplyFallback(message, *field);
    if (field->is_repeated()) return EnterList(message, *field, keys, inner);
    if (field->message_type() == nullptr) return HasNoParts(inner);
    places_.try_emplace(inner, source_.name);
    return EnterMessage(*fields.MutableMessage(&message, field), keys, inner);
  }

  // For a field of a section whose parts mean something only together, such as a schedule.
  void TakeDefault(const Field& section, Message& message, const Field& field) {
    const Message& usual = v1::JobSpec::GetReflection()->GetMessage(*defaults_, &section);
    const auto& fields = *message.GetReflection();
    if (!fields.HasField(usual, &field)) return;
    fields.MutableMessage(&message, &field)->CopyFrom(fields.GetMessage(usual, &field));
    // The default model comes with its own.
    if (&message == &job_->model() && !job_->model().has_input_variance() &&
        defaults_->model().has_input_variance()) {
      job_->mutable_model()->set_input_variance(defaults_->model().input_variance());
    }
  }

  absl::Status EnterList(Message& message, const Field& field, Keys keys, const std::string& path) {
    const auto& fields = *message.GetReflection();
    ELIGO_ASSIGN_OR_RETURN(const int index,
                           Index(keys.front(), fields.FieldSize(message, &field), path));
    const std::string element = schema::ElementPath(path, index);
    if (keys.size() == 1) {
      ELIGO_ASSIGN_OR_RETURN(const YamlTree node, Value(element, &field));
      return binder_.BindValue(*node, message, field, index, element);
    }
    if (field.message_type() == nullptr) return HasNoParts(element);
    return EnterMessage(*fields.MutableRepeatedMessage(&message, &field, index), keys.subspan(1),
                        element);
  }

  absl::Status EnterOption(v1::Value& value, Keys keys, const std::string& path) {
    if (keys.empty()) {
      ELIGO_ASSIGN_OR_RETURN(const YamlTree node, Value(path, nullptr));
      return binder_.BindOption(*node, value, path);
    }
    if (value.has_list()) {
      ELIGO_ASSIGN_OR_RETURN(const int index,
                             Index(keys.front(), value.list().items_size(), "the option"));
      return EnterOption(*value.mutable_list()->mutable_items(index), keys.subspan(1), path);
    }
    if (!value.has_map() && value.kind_case() != v1::Value::KIND_NOT_SET) {
      return HasNoParts("the option");
    }
    return EnterOption((*value.mutable_map()->mutable_entries())[keys.front()], keys.subspan(1),
                       path);
  }

  // The value as YAML, except that a text field takes it as typed: the shell has dealt with quotes.
  // From here on, errors at `path` and below it are this flag's.
  absl::StatusOr<YamlTree> Value(const std::string& path, const Field* field) {
    std::erase_if(places_, [&](const auto& place) {
      return place.first.starts_with(path + ".") || place.first.starts_with(path + "[");
    });
    places_[path] = source_.name;
    if (field != nullptr && field->cpp_type() == Field::CPPTYPE_STRING && !field->is_repeated() &&
        value_ != "null") {
      return std::make_shared<const YamlNode>(
          YamlNode{.kind = YamlNode::Kind::kScalar, .text = std::string(value_)});
    }
    // Most likely a shell variable that is not set.
    if (absl::StripAsciiWhitespace(value_).empty()) {
      return Error("the value is missing; null removes the field");
    }
    return ReadYaml(value_, source_);
  }

  absl::StatusOr<int> Index(std::string_view key, int size, std::string_view list) const {
    int index = 0;
    if (absl::SimpleAtoi(key, &index) && index >= 0 && index < size) return index;
    return Error(absl::StrCat(list, " is a list of ", size, ", counted from 0, and has no element ",
                              Quoted(key)));
  }

  absl::Status HasNoParts(std::string_view path) const {
    return Error(absl::StrCat(path, " is a single value, with no parts to set"));
  }

  absl::Status Error(std::string_view message) const { return source_.Error(0, message); }

  std::string_view assignment_;
  const v1::JobSpec* defaults_;
  v1::JobSpec* job_ = nullptr;
  std::string_view value_;
  Source source_;
  Binder binder_;
  Places& places_;
};

// Where the field was set, or else the nearest part around it.
std::string_view PlaceOf(std::string_view path, const Places& places, std::string_view file_name) {
  while (true) {
    if (const auto found = places.find(path); found != places.end()) return found->second;
    const size_t parent = path.find_last_of(".[");
    if (parent == std::string_view::npos) return file_name;
    path = path.substr(0, parent);
  }
}

// The job as it was given, without the usual defaults.
absl::StatusOr<v1::JobSpec> BindJob(std::string_view text, std::string_view file_name,
                                    Keys overrides, const v1::JobSpec* resumed,
                                    const OtherDefaults& other, Places& places) {
  // FormatJob puts each such word in quotes.
  const auto means_text = [&](std::string_view word) {
    return other.words_are_text ||
           (resumed != nullptr && absl::StrContains(FormatJob(*resumed), Quoted(word)));
  };
  const Source source = {std::string(file_name)};
  ELIGO_ASSIGN_OR_RETURN(const YamlTree root, ReadYaml(text, source));
  if (root->kind == YamlNode::Kind::kNull && overrides.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat(file_name, ": the file is empty; a job needs env and stop.steps"));
  }
  v1::JobSpec spec;
  ELIGO_RETURN_IF_ERROR(Binder(source, places, means_text).BindMessage(*root, spec, ""));
  // First, so that an override of one part of a value finds the run's, and not the default.
  if (resumed != nullptr) InheritSettings(*resumed, places, spec);
  // The defaults follow from the algorithm and the length, which any of the overrides may change.
  v1::JobSpec defaults = spec;
  for (Places unused; const std::string& assignment : overrides) {
    Override(assignment, nullptr, unused, means_text).Apply(defaults).IgnoreError();
  }
  if (other.fill) other.fill(places, defaults);
  ApplyDefaults(defaults);
  for (const std::string& assignment : overrides) {
    ELIGO_RETURN_IF_ERROR(Override(assignment, &defaults, places, means_text).Apply(spec));
  }
  // An override may have replaced a whole section.
  if (resumed != nullptr) InheritSettings(*resumed, places, spec);
  if (other.fill) other.fill(places, spec);
  return spec;
}

absl::StatusOr<v1::JobSpec> ResolveAt(v1::JobSpec spec, const Places& places,
                                      std::string_view file_name) {
  absl::StatusOr<v1::JobSpec> resolved = ResolveJob(std::move(spec));
  if (resolved.ok()) return resolved;
  return Annotate(resolved.status(), PlaceOf(FaultyField(resolved.status()), places, file_name));
}

}  // namespace

absl::StatusOr<v1::JobSpec> ParseJob(std::string_view text, std::string_view file_name,
                                     std::span<const std::string> overrides,
                                     const v1::JobSpec* resumed, const OtherDefaults& other) {
  Places places;
  ELIGO_ASSIGN_OR_RETURN(v1::JobSpec spec,
                         BindJob(text, file_name, overrides, resumed, other, places));
  return ResolveAt(std::move(spec), places, file_name);
}

absl::StatusOr<v1::JobSpec> ParseStoredJob(std::string_view text, std::string_view file_name) {
  const auto keep = [](const Places& /*named*/, v1::JobSpec& job) { KeepStoredMeaning(job); };
  return ParseJob(text, file_name, {}, nullptr, {.fill = keep, .words_are_text = true});
}

absl::StatusOr<std::string> ParseJobName(std::string_view text, std::string_view file_name,
                                         std::span<const std::string> overrides) {
  Places places;
  ELIGO_ASSIGN_OR_RETURN(const v1::JobSpec given, BindJob(text, file_name, overrides, nullptr,
                                                          {.words_are_text = true}, places));
  if (given.has_name()) return given.name();
  v1::JobSpec least;
  *least.mutable_env() = given.env();
  least.mutable_stop()->set_steps(1);
  ELIGO_ASSIGN_OR_RETURN(least, ResolveAt(std::move(least), places, file_name));
  return least.name();
}

}  // namespace eligo
