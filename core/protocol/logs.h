#pragma once

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/str_replace.h"
#include "core/base/text.h"

namespace eligo {

// What a program printed, without a terminal's commands.
// A control sequence is ESC, "[", parameters and a letter.
inline std::string AsPlainText(std::string_view printed) {
  std::string plain;
  for (size_t at = 0; (at = printed.find("\x1b[")) != std::string_view::npos;) {
    plain += printed.substr(0, at);
    const size_t last = printed.find_first_not_of("0123456789;?", at + 2);
    printed.remove_prefix(std::min(last, printed.size() - 1) + 1);
  }
  plain += printed;
  return Printable(absl::StrReplaceAll(plain, {{"\r\n", "\n"}, {"\r", "\n"}, {"\t", "    "}}),
                   SIZE_MAX);
}

}  // namespace eligo
