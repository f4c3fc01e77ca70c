// Fills a job's fields from YAML, by reflection. It checks names and types; ranges and defaults are
// for ResolveJob.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "core/job/schema.h"
#include "core/job/yaml_tree.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// Where each field was set, by its path: "rollout.steps" at "job.yaml:7".
using Places = std::map<std::string, std::string, std::less<>>;

// Whether an unquoted word of an option, such as `no`, is known to be text. See CheckUnambiguous.
using MeansText = absl::FunctionRef<bool(std::string_view word)>;

// Reads the trees of one source. Every `path` is that of the thing being filled.
class Binder {
 public:
  // `places` and `means_text` must outlive the binder.
  Binder(Source source, Places& places, MeansText means_text)
      : source_(std::move(source)), places_(places), means_text_(means_text) {}

  absl::Status BindMessage(const YamlNode& node, schema::Message& message, const std::string& path);

  // Replaces the field's value, or all of its elements.
  absl::Status BindField(const YamlNode& node, schema::Message& message, const schema::Field& field,
                         const std::string& path);

  // Replaces the field's only value or one of its elements, or adds one with schema::kNoIndex.
  absl::Status BindValue(const YamlNode& node, schema::Message& message, const schema::Field& field,
                         int index, const std::string& path);

  // A value of `env.options`.
  absl::Status BindOption(const YamlNode& node, v1::Value& value, const std::string& path);

  // Fails on an unknown key, naming what was probably meant.
  absl::StatusOr<const schema::Field*> FindField(const schema::Descriptor& type,
                                                 std::string_view key, int line,
                                                 const std::string& path) const;

 private:
  absl::Status BindEntries(const YamlNode& node, schema::Message& message, const std::string& path);
  absl::Status BindChoice(const YamlNode& node, schema::Message& message, const std::string& path);
  absl::Status BindBareWord(const YamlNode& node, schema::Message& message,
                            const std::string& path);
  absl::Status Mismatch(const YamlNode& node, std::string_view wanted,
                        const std::string& path) const;

  Source source_;
  Places& places_;
  MeansText means_text_;
};

}  // namespace eligo
