#include "core/job/yaml_tree.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/job/limits.h"
#include "core/job/scalars.h"
#include "core/job/wording.h"
#include "utf8_validity.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/exceptions.h"
#include "yaml-cpp/parser.h"

namespace eligo {
namespace {

using Kind = YamlNode::Kind;

// An exception is the only way to stop the parser from inside its handler.
struct Refusal {
  int line;
  std::string message;
};

// "float" for the tag that is written !!float. Empty for one that is not YAML's own.
std::string_view StandardType(std::string_view tag) {
  return absl::ConsumePrefix(&tag, "tag:yaml.org,2002:") ? tag : "";
}

// A tagged number or flag, written so that it has that type without the tag.
std::string Untagged(std::string_view type, std::string_view text, int line) {
  const auto checked = [&](const auto& value) {
    if (value.ok()) return *value;
    throw Refusal{line, absl::StrCat("a value tagged !!", type, " ", value.status().message())};
  };
  if (type == "bool") return checked(ParseFlag(text)) ? "true" : "false";
  if (type == "int") return absl::StrCat(checked(ParseInteger(text)));
  const std::string real = FormatReal(checked(ParseReal(text)));
  return absl::StrContains(real, '.') ? real : real + ".0";
}

// In {steps: 1,000} YAML sees "steps: 1" and a key "000" without a value.
bool IsRestOfNumber(const YamlNode& before, const YamlNode& key, const YamlNode& value) {
  return before.kind == Kind::kScalar && !before.quoted && !before.text.empty() &&
         absl::ascii_isdigit(before.text.back()) && !key.quoted && !key.text.empty() &&
         absl::ascii_isdigit(key.text.front()) && value.kind == Kind::kNull &&
         key.line == before.line;
}

// Turns a mapping's keys and values, which alternate, into its entries.
std::vector<YamlNode::Entry> MakeEntries(const std::vector<YamlTree>& children) {
  std::vector<YamlNode::Entry> entries;
  std::vector<YamlTree> merged;
  std::map<std::string_view, int> lines;
  std::shared_ptr<YamlNode> number;  // The last value, if commas had split it.
  for (size_t i = 0; i + 1 < children.size(); i += 2) {
    const YamlTree& key = children[i];
    const YamlTree& value = children[i + 1];
    if (key->kind != Kind::kScalar) {
      throw Refusal{key->line, "a key must be a name, not null, a list or a mapping"};
    }
    if (!entries.empty() && IsRestOfNumber(*entries.back().value, *key, *value)) {
      YamlTree& last = entries.back().value;
      if (last != number) last = number = std::make_shared<YamlNode>(*last);
      absl::StrAppend(&number->text, ",", key->text);
    } else if (key->text == "<<" && !key->quoted) {
      if (value->kind != Kind::kList) merged.push_back(value);
      merged.insert(merged.end(), value->items.begin(), value->items.end());
    } else if (const auto [first, is_new] = lines.emplace(key->text, key->line); is_new) {
      entries.push_back({key, value});
    } else {
      throw Refusal{key->line, absl::StrCat("repeated key ", Quoted(key->text),
                                            "; it is also on line ", first->second)};
    }
  }
  // The mapping's own keys win, and then the earlier of those merged.
  for (const YamlTree& mapping : merged) {
    if (mapping->kind != Kind::kMapping) {
      throw Refusal{mapping->line, "\"<<\" merges a mapping or a list of mappings"};
    }
    for (const YamlNode::Entry& entry : mapping->entries) {
      if (lines.emplace(entry.key->text, entry.key->line).second) entries.push_back(entry);
    }
  }
  return entries;
}

// Builds the tree from the parser's events, and counts what aliases stand for without copying it.
class TreeBuilder final : public YAML::EventHandler {
 public:
  YamlTree root() const { return root_ ? root_ : std::make_shared<YamlNode>(); }

  void OnDocumentStart(const YAML::Mark& mark) override {
    // At a stray comma the parser reports empty documents for ever.
    if (std::exchange(document_position_, mark.pos) == mark.pos) {
      throw Refusal{mark.line + 1, "this is not valid YAML: a stray comma or bracket"};
    }
  }
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    Open(Kind::kNull, mark, "?", anchor);
    Close();
  }

  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    if (!utf8_range::IsStructurallyValid(value)) {
      throw Refusal{mark.line + 1,
                    absl::StrCat(Quoted(value), " is not valid UTF-8; save the file as UTF-8")};
    }
    const std::string_view type = StandardType(tag);
    if (type == "null" && (value.empty() || value == "~" || absl::EqualsIgnoreCase(value, type))) {
      return OnNull(mark, anchor);
    }
    const bool typed = type == "int" || type == "float" || type == "bool";
    YamlNode& node = Open(Kind::kScalar, mark, typed ? "?" : tag, anchor);
    node.text = typed ? Untagged(type, value, mark.line + 1) : value;
    node.quoted = !typed && tag != "?";
    Grow(value.size(), 0, mark);
    Close();
  }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) {
      throw Refusal{mark.line + 1, "this alias is inside its own anchor, so it would never end"};
    }
    Grow(found->second.bytes, found->second.levels, mark);
    Attach(found->second);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    Open(Kind::kList, mark, tag, anchor);
  }
  void OnSequenceEnd() override { Close(); }

  void OnMapStart(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    Open(Kind::kMapping, mark, tag, anchor);
  }
  void OnMapEnd() override { Close(); }

 private:
  struct Subtree {
    YamlTree node;
    size_t bytes;  // Expanded: its text, and one for each node.
    int levels;
  };
  struct Unfinished {
    YamlNode node;
    YAML::anchor_t anchor;
    size_t bytes_before;
    int levels;
  };

  YamlNode& Open(Kind kind, const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor) {
    const std::string_view own = kind == Kind::kList      ? "seq"
                                 : kind == Kind::kMapping ? "map"
                                                          : "str";
    if (tag != "?" && tag != "!" && StandardType(tag) != own) {
      throw Refusal{mark.line + 1, absl::StrCat("the tag ", Quoted(tag),
                                                " is not supported here; remove it, or put ",
                                                "text that starts with \"!\" in quotes")};
    }
    const int levels = kind == Kind::kList || kind == Kind::kMapping ? 1 : 0;
    const size_t bytes_before = bytes_;
    Grow(1, levels, mark);
    open_.push_back({{.kind = kind, .line = mark.line + 1}, anchor, bytes_before, levels});
    return open_.back().node;
  }

  void Close() {
    Unfinished last = std::move(open_.back());
    open_.pop_back();
    if (last.node.kind == Kind::kMapping) {
      last.node.entries = MakeEntries(std::exchange(last.node.items, {}));
    }
    const Subtree subtree = {std::make_shared<YamlNode>(std::move(last.node)),
                             bytes_ - last.bytes_before, last.levels};
    if (last.anchor != YAML::NullAnchor) anchors_[last.anchor] = subtree;
    Attach(subtree);
  }

  void Attach(const Subtree& subtree) {
    if (!open_.empty()) {
      open_.back().node.items.push_back(subtree.node);
      open_.back().levels = std::max(open_.back().levels, subtree.levels + 1);
    } else if (subtree.node->kind != Kind::kNull) {
      if (root_) {
        throw Refusal{subtree.node->line,
                      "a second YAML document starts here; a file holds one job"};
      }
      root_ = subtree.node;
    }
  }

  void Grow(size_t bytes, int levels, const YAML::Mark& mark) {
    bytes_ += bytes;
    if (bytes_ > kMaxJobBytes) {
      throw Refusal{mark.line + 1, "with its aliases expanded, the job is over the limit of 1 MiB"};
    }
    if (levels > 0 && std::ssize(open_) + levels > kMaxJobDepth) {
      throw Refusal{mark.line + 1,
                    absl::StrCat("nested deeper than the limit of ", kMaxJobDepth, " levels")};
    }
  }

  YamlTree root_;
  std::vector<Unfinished> open_;
  std::map<YAML::anchor_t, Subtree> anchors_;
  size_t bytes_ = 0;
  int document_position_ = -1;
};

// The parser's complaints seldom name the usual causes.
Refusal Explain(const YAML::Exception& error, std::string_view text) {
  const std::vector<std::string_view> lines = absl::StrSplit(text, '\n');
  const int last = std::clamp<int>(error.mark.line, 0, std::ssize(lines) - 1);
  // The parser may notice one line late.
  for (int i = std::max(last - 1, 0); i <= last; ++i) {
    const std::string_view indent = lines[i].substr(0, lines[i].find_first_not_of(" \t"));
    if (indent.find('\t') != std::string_view::npos) {
      return {i + 1, "this line is indented with a tab; YAML allows only spaces"};
    }
  }
  if (error.msg == YAML::ErrorMsg::EOF_IN_SCALAR) return {last + 1, "a quote is never closed"};
  const std::string complaint = Quoted(error.msg);
  return {last + 1,
          absl::StrCat("this is not valid YAML (", complaint.substr(1, complaint.size() - 2),
                       "); check the indentation, brackets and quotes up to here")};
}

// What text pasted from a web page brings along can make the parser fail many lines later.
Refusal BlamePasting(Refusal refusal, std::string_view text) {
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    if (++number > refusal.line) break;
    if (line.starts_with("```")) return {number, "this line is a Markdown fence; remove it"};
    const std::string_view code = absl::StripLeadingAsciiWhitespace(line.substr(0, line.find('#')));
    if (code.starts_with("\u00A0") || absl::StrContains(code, ":\u00A0")) {
      return {number, "this line has a no-break space; type a plain space there"};
    }
  }
  return refusal;
}

// JSON escapes a character past U+FFFF as a pair of surrogates, which the YAML parser refuses.
std::string DecodeSurrogatePairs(std::string_view json) {
  std::string decoded;
  while (!json.empty()) {
    const bool pair =
        json.starts_with("\\u") && absl::ascii_tolower(json[2]) == 'd' && json[3] >= '8';
    const std::string_view piece = json.substr(0, pair ? 12 : 1 + json.starts_with('\\'));
    decoded +=
        pair ? nlohmann::json::parse(absl::StrCat("\"", piece, "\"")).get<std::string>() : piece;
    json.remove_prefix(piece.size());
  }
  return decoded;
}

}  // namespace

std::string Source::At(int line) const { return has_lines ? absl::StrCat(name, ":", line) : name; }

absl::Status Source::Error(int line, std::string_view message) const {
  return absl::InvalidArgumentError(absl::StrCat(At(line), ": ", message));
}

absl::StatusOr<YamlTree> ReadYaml(std::string_view saved, const Source& source) {
  if (saved.size() > kMaxJobBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat(source.name, ": the job is over the limit of 1 MiB"));
  }
  // Text with a NUL may be UTF-16, which the YAML parser decodes. It is left as it is, and kept
  // from the JSON parser, which stops there and vouches for nothing after it.
  const bool narrow = !absl::StrContains(saved, '\0');
  // A carriage return alone is a line break in YAML, but not to the parser.
  const std::string text =
      narrow ? absl::StrReplaceAll(saved, {{"\r\n", "\n"}, {"\r", "\n"}}) : std::string(saved);
  const bool json = narrow && nlohmann::json::accept(text);
  const std::string yaml = json ? DecodeSurrogatePairs(text) : text;
  // The parser overlooks an open quote if the text ends in a line break, but not in a comment.
  std::istringstream stream(absl::StrCat(yaml, text.ends_with('\n') ? "#" : ""));
  const auto refuse = [&](const Refusal& refusal) {
    const auto [line, message] = BlamePasting(refusal, text);
    return source.Error(line, message);
  };
  TreeBuilder builder;
  try {
    YAML::Parser parser(stream);
    while (parser.HandleNextDocument(builder)) {
    }
  } catch (const Refusal& refusal) {
    return refuse(refusal);
  } catch (const YAML::Exception& error) {
    return refuse(Explain(error, text));
  }
  return builder.root();
}

}  // namespace eligo
