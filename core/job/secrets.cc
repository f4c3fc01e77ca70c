#include "core/job/secrets.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/job/option_variables.h"

namespace eligo {
namespace {

// " open ai api key " for "openAi-API_KEY".
std::string SpacedWords(std::string_view name) {
  std::string words = " ";
  for (char before = ' '; const char c : name) {
    if (absl::ascii_islower(before) && absl::ascii_isupper(c)) words += ' ';
    words += absl::ascii_isalpha(c) ? absl::ascii_tolower(c) : ' ';
    before = c;
  }
  return words + ' ';
}

bool HasWord(std::string_view name, std::initializer_list<std::string_view> words) {
  const std::string spaced = SpacedWords(name);
  return std::ranges::any_of(words, [&](std::string_view word) {
    return absl::StrContains(spaced, absl::StrCat(" ", word, " "));
  });
}

bool NamesPassword(std::string_view name) {
  return HasWord(name, {"password", "passwd", "passphrase"});
}

bool NamesSecret(std::string_view name) {
  return NamesPassword(name) ||
         HasWord(name, {"token", "secret", "secrets", "credential", "credentials", "auth",
                        "authorization", "apikey", "api key", "api keys", "access key",
                        "private key", "license key", "licence key"});
}

// As in "postgres://user:password@host".
bool IsAddressWithPassword(std::string_view text) {
  const size_t scheme = text.find("://");
  if (scheme == std::string_view::npos) return false;
  text.remove_prefix(scheme + 3);
  text = text.substr(0, text.find('/'));
  return absl::StrContains(text, '@') && text.find(':') < text.rfind('@');
}

// `within` says that the value is, or is part of, one with a secret's name.
void LeaveOut(v1::Value& value, std::string_view name, bool within, const std::string& path,
              std::vector<Secret>& found) {
  if (NamesVariable(value)) return;
  within = within || NamesSecret(name);
  if (value.has_map()) {
    for (auto& [key, inner] : *value.mutable_map()->mutable_entries()) {
      LeaveOut(inner, key, within, absl::StrCat(path, ".", key), found);
    }
  } else if (value.has_list()) {
    for (int i = 0; v1::Value& item : *value.mutable_list()->mutable_items()) {
      LeaveOut(item, "", within, absl::StrCat(path, ".", i++), found);
    }
  } else if (value.has_integer()
                 ? NamesPassword(name)
                 : !value.text().empty() && (within || value.text() == kSecretLeftOut ||
                                             IsAddressWithPassword(value.text()))) {
    found.push_back({path, value.has_text() ? value.text() : absl::StrCat(value.integer())});
    value.set_text(kSecretLeftOut);
  }
}

}  // namespace

std::vector<Secret> LeaveOutSecrets(v1::JobSpec& job) {
  std::vector<Secret> found;
  const auto leave_out = [&](auto& section, std::string_view path) {
    for (auto& [key, value] : *section.mutable_options()) {
      LeaveOut(value, key, false, absl::StrCat(path, ".options.", key), found);
    }
  };
  if (job.has_env()) leave_out(*job.mutable_env(), "env");
  if (job.has_evaluation()) leave_out(*job.mutable_evaluation(), "evaluation");
  for (int i = 0; v1::Stage& stage : *job.mutable_curriculum()) {
    leave_out(stage, absl::StrCat("curriculum.", i++));
  }
  std::ranges::sort(found, {}, &Secret::path);
  return found;
}

}  // namespace eligo
