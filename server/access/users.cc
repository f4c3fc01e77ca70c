#include "server/access/users.h"

#include <algorithm>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/job/scalars.h"
#include "core/job/yaml_tree.h"

namespace eligo {
namespace {

using Kind = YamlNode::Kind;

constexpr size_t kMaxUserNameBytes = 64;
constexpr size_t kMaxTokenBytes = 4096;
constexpr char kUsersShape[] =
    "write `users:`, and below it a line `- {name: NAME, token: TOKEN}` for each";

bool IsUserName(std::string_view name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("._-@", c);
  };
  return !name.empty() && name.size() <= kMaxUserNameBytes && std::ranges::all_of(name, allowed);
}

// The parser's message may quote a token, so only its place is kept.
absl::Status WithoutQuotes(const absl::Status& fault, const std::string& file_name) {
  const std::string_view message = fault.message();
  return absl::InvalidArgumentError(
      absl::StrCat(message.substr(0, message.find(": ", file_name.size())),
                   ": this is not valid YAML; check the indentation and brackets, repeat no key, "
                   "use plain spaces and quotes, and quote a token with punctuation"));
}

// With the token.
absl::StatusOr<std::pair<std::string, User>> ReadUser(const YamlNode& node, const Source& source) {
  if (node.kind != Kind::kMapping) return source.Error(node.line, kUsersShape);
  std::string token;
  User user;
  std::optional<int> max_priority;
  for (const auto& [key, value] : node.entries) {
    const std::string& text = value->text;
    if (key->text == "name") {
      user.name = text;
    } else if (key->text == "token") {
      token = text;
    } else if (key->text == "max_priority") {
      const absl::int128 number = ParseInteger(text).value_or(absl::Int128Max());
      if (number < INT_MIN || number > INT_MAX) {
        return source.Error(key->line, "max_priority must be a whole number of 32 bits");
      }
      max_priority = static_cast<int>(number);
    } else if (key->text == "admin") {
      const absl::StatusOr<bool> flag = ParseFlag(text);
      if (!flag.ok()) return source.Error(key->line, "admin must be true or false");
      user.admin = *flag;
    } else {
      return source.Error(key->line, "a user's keys are name, token, max_priority and admin");
    }
  }
  user.max_priority = max_priority.value_or(user.admin ? INT_MAX : 0);
  if (!IsUserName(user.name)) {
    return source.Error(node.line,
                        "a user needs a name of up to 64 ASCII letters, digits and . _ - @");
  }
  if (token.empty() || token.size() > kMaxTokenBytes ||
      !std::ranges::all_of(token, absl::ascii_isgraph)) {
    return source.Error(node.line,
                        "a user needs a token: one word of ASCII letters, digits and punctuation");
  }
  if (user.name == kAdministrator && !user.admin) {
    return source.Error(node.line,
                        "the name admin owns the client token's jobs, so it needs `admin: true`");
  }
  return std::pair(std::move(token), std::move(user));
}

}  // namespace

absl::StatusOr<UsersByToken> ParseUsers(std::string_view text, const std::string& file_name) {
  const Source source = {file_name};
  const absl::StatusOr<YamlTree> read = ReadYaml(text, source);
  if (!read.ok()) return WithoutQuotes(read.status(), file_name);
  const YamlNode& root = **read;
  if (root.entries.size() != 1 || root.entries.front().key->text != "users") {
    return source.Error(root.line, kUsersShape);
  }
  const YamlNode& list = *root.entries.front().value;
  if (list.kind != Kind::kList && list.kind != Kind::kNull) {
    return source.Error(list.line, kUsersShape);
  }
  UsersByToken users;
  std::map<std::string, int> lines;  // By name.
  for (const YamlTree& item : list.items) {
    ELIGO_ASSIGN_OR_RETURN(const auto entry, ReadUser(*item, source));
    if (const auto [first, added] = lines.emplace(entry.second.name, item->line); !added) {
      return source.Error(item->line, absl::StrCat("this name is also on line ", first->second));
    }
    if (const auto [first, added] = users.insert(entry); !added) {
      return source.Error(
          item->line, absl::StrCat("this token is also on line ", lines.at(first->second.name)));
    }
  }
  return users;
}

}  // namespace eligo
