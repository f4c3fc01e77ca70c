// YAML text as a tree that is safe to walk: finite, within the job's limits, and in valid UTF-8.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace eligo {

// Where text came from, for error messages.
struct Source {
  std::string name;       // A file's name, or a flag with its value.
  bool has_lines = true;  // False for a flag.

  // "job.yaml:7"
  std::string At(int line) const;
  // InvalidArgument, with the place before the message.
  absl::Status Error(int line, std::string_view message) const;
};

struct YamlNode;
using YamlTree = std::shared_ptr<const YamlNode>;

// An alias shares its anchor's node. Merge keys are already applied, and no key is repeated.
struct YamlNode {
  enum class Kind { kNull, kScalar, kList, kMapping };
  struct Entry {
    YamlTree key;  // A scalar.
    YamlTree value;
  };

  Kind kind = Kind::kNull;
  int line = 1;
  std::string text;     // Of a scalar.
  bool quoted = false;  // The scalar is text, whatever it looks like.
  std::vector<YamlTree> items;
  std::vector<Entry> entries;
};

// Reads one document. Text without any gives a null.
absl::StatusOr<YamlTree> ReadYaml(std::string_view saved, const Source& source);

}  // namespace eligo
