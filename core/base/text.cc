#include "core/base/text.h"

#include <utf8_validity.h>

#include <algorithm>
#include <cmath>
#include <format>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace eligo {

std::string FormatBytes(double bytes) {
  const char* unit = "bytes";
  for (const char* larger : {"KiB", "MiB", "GiB", "TiB", "PiB"}) {
    if (bytes < 1024) break;
    bytes /= 1024;
    unit = larger;
  }
  return std::format("{:.{}f} {}", bytes, bytes == std::floor(bytes) ? 0 : 1, unit);
}

std::string FormatCount(int64_t count) {
  std::string text = absl::StrCat(count);
  const int sign = count < 0 ? 1 : 0;
  for (auto at = std::ssize(text) - 3; at > sign; at -= 3) text.insert(at, ",");
  return text;
}

std::string FormatScore(double score) {
  const bool small = score != 0 && std::abs(score) < 1;
  return small ? std::format("{:#.3g}", score) : std::format("{:.2f}", score);
}

std::string Plural(int64_t count, std::string_view noun) {
  return absl::StrCat(FormatCount(count), " ", noun, count == 1 ? "" : "s");
}

std::string Printable(std::string_view text, size_t limit) {
  std::string result(text.substr(0, limit));
  for (size_t at = 0;; ++at) {
    at += utf8_range::SpanStructurallyValid(std::string_view(result).substr(at));
    if (at == result.size()) break;
    result[at] = '?';
  }
  std::ranges::replace_if(result, [](char c) { return absl::ascii_iscntrl(c) && c != '\n'; }, '?');
  // U+0080 to U+009F, some of which begin a terminal's commands.
  for (size_t at = 0; (at = result.find('\xC2', at)) != std::string::npos; ++at) {
    if (static_cast<unsigned char>(result[at + 1]) < 0xA0) result.replace(at, 2, "?");
  }
  // U+2028 to U+202E and U+2066 to U+2069, which break a line or turn the text around.
  for (size_t at = 0; (at = result.find('\xE2', at)) != std::string::npos; ++at) {
    const std::string_view letter = std::string_view(result).substr(at, 3);
    if ((letter >= "\xE2\x80\xA8" && letter <= "\xE2\x80\xAE") ||
        (letter >= "\xE2\x81\xA6" && letter <= "\xE2\x81\xA9")) {
      result.replace(at, 3, "?");
    }
  }
  return result;
}

}  // namespace eligo
