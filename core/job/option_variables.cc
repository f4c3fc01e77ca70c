#include "core/job/option_variables.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"

namespace eligo {
namespace {

constexpr char kVariableKey[] = "__variable__";
// Shorter text turns up everywhere, and is no secret.
constexpr size_t kShortestHiddenValue = 4;
constexpr size_t kShortestHiddenWord = 8;

absl::Status FillVariables(v1::Value& value, const std::string& path) {
  if (NamesVariable(value)) {
    if (const std::string fault = VariableFault(value); !fault.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(Printable(path), " ", fault));
    }
    const std::string name = value.map().entries().at(kVariableKey).text();
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing here sets a variable.
    const char* text = std::getenv(name.c_str());
    if (text == nullptr) {
      return absl::FailedPreconditionError(Printable(
          absl::StrCat(path, " comes from the variable ", name, ", which is not set here")));
    }
    value.set_text(text);
  } else if (value.has_map()) {
    for (auto& [key, inner] : *value.mutable_map()->mutable_entries()) {
      ELIGO_RETURN_IF_ERROR(FillVariables(inner, absl::StrCat(path, ".", key)));
    }
  } else if (value.has_list()) {
    for (int i = 0; v1::Value& item : *value.mutable_list()->mutable_items()) {
      ELIGO_RETURN_IF_ERROR(FillVariables(item, absl::StrCat(path, ".", i++)));
    }
  }
  return absl::OkStatus();
}

// A value that is quoted or cut into lines still shows its words, so those are hidden too.
std::vector<std::pair<std::string, std::string>> HiddenTexts() {
  std::vector<std::pair<std::string, std::string>> hidden;
  for (char** variable = environ; *variable != nullptr; ++variable) {
    const std::pair<std::string_view, std::string_view> setting =
        absl::StrSplit(*variable, absl::MaxSplits('=', 1));
    const auto& [name, value] = setting;
    if (!name.starts_with(kOptionVariablePrefix) || value.size() < kShortestHiddenValue) continue;
    hidden.emplace_back(value, absl::StrCat("$", name));
    for (const std::string_view word : absl::StrSplit(value, absl::ByAnyChar(" \t\r\n\\'\""))) {
      if (word.size() >= kShortestHiddenWord) hidden.emplace_back(word, absl::StrCat("$", name));
    }
  }
  return hidden;
}

}  // namespace

bool NamesVariable(const v1::Value& value) { return value.map().entries().contains(kVariableKey); }

std::string VariableFault(const v1::Value& value) {
  const std::string& name = value.map().entries().at(kVariableKey).text();
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (value.map().entries().size() == 1 && name.starts_with(kOptionVariablePrefix) &&
      std::ranges::all_of(name, allowed)) {
    return "";
  }
  return absl::StrCat("must be {", kVariableKey, ": ", kOptionVariablePrefix,
                      "NAME} with no other key, since a job can read only the variables that "
                      "begin with ",
                      kOptionVariablePrefix);
}

absl::StatusOr<v1::EnvSpec> WithVariables(v1::EnvSpec env) {
  for (auto& [key, value] : *env.mutable_options()) {
    ELIGO_RETURN_IF_ERROR(FillVariables(value, absl::StrCat("env.options.", key)));
  }
  return env;
}

std::string HidingVariables(std::string_view text) {
  static const auto* const hidden = new auto(HiddenTexts());
  return absl::StrReplaceAll(text, *hidden);
}

}  // namespace eligo
