#include "core/job/scalars.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "core/base/status_macros.h"
#include "core/job/wording.h"

namespace eligo {
namespace {

bool IsAnyOf(std::string_view text, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, text) != words.end();
}

// Returns whether it was a minus.
bool ConsumeSign(std::string_view& text) {
  return !absl::ConsumePrefix(&text, "+") && absl::ConsumePrefix(&text, "-");
}

// Skips underscores between digits.
std::string ConsumeDigits(std::string_view& text) {
  std::string digits;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (absl::ascii_isdigit(text[0])) {
      digits += text[0];
    } else if (text[0] != '_' || digits.empty() || text.size() < 2 ||
               !absl::ascii_isdigit(text[1])) {
      break;
    }
  }
  return digits;
}

// digits * 10^exponent
struct Decimal {
  bool negative = false;
  std::string digits;
  int64_t exponent = 0;
};

std::optional<Decimal> ParseDecimal(std::string_view text) {
  Decimal number;
  number.negative = ConsumeSign(text);
  number.digits = ConsumeDigits(text);
  if (absl::ConsumePrefix(&text, ".")) {
    const std::string fraction = ConsumeDigits(text);
    number.digits += fraction;
    number.exponent = -std::ssize(fraction);
  }
  if (absl::ConsumePrefix(&text, "e") || absl::ConsumePrefix(&text, "E")) {
    const bool negative = ConsumeSign(text);
    int32_t power = 0;
    if (!absl::SimpleAtoi(ConsumeDigits(text), &power)) return std::nullopt;
    number.exponent += negative ? -power : power;
  }
  if (number.digits.empty() || !text.empty()) return std::nullopt;
  return number;
}

std::optional<absl::int128> ParseHexadecimal(std::string_view text) {
  absl::int128 value = 0;
  if (!text.starts_with("0x") || !absl::SimpleHexAtoi(text, &value)) return std::nullopt;
  return value;
}

absl::Status NotA(std::string_view what, std::string_view text) {
  return absl::InvalidArgumentError(absl::StrCat(
      "must be ", what, ", not ", Quoted(text),
      absl::StrContains(text, ',')
          ? ", which has a comma; write 0.5 for a half, 1_000 for a thousand, [1, 2] for a list"
          : ""));
}

}  // namespace

absl::StatusOr<double> ParseReal(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  double value = 0;
  if (const std::optional<Decimal> number = ParseDecimal(text);
      number && absl::SimpleAtod(absl::StrCat(number->digits, "e", number->exponent), &value)) {
    return number->negative ? -value : value;
  }
  if (IsAnyOf(text, {".nan", ".NaN", ".NAN"})) return std::numeric_limits<double>::quiet_NaN();
  std::string_view magnitude = text;
  const double sign = ConsumeSign(magnitude) ? -1 : 1;
  if (IsAnyOf(magnitude, {".inf", ".Inf", ".INF"})) {
    return sign * std::numeric_limits<double>::infinity();
  }
  return NotA("a number", text);
}

absl::StatusOr<absl::int128> ParseInteger(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (const std::optional<absl::int128> value = ParseHexadecimal(text)) return *value;
  std::optional<Decimal> number = ParseDecimal(text);
  if (!number) return NotA("a whole number", text);
  std::string& digits = number->digits;
  for (; digits.ends_with('0'); digits.pop_back()) ++number->exponent;
  if (digits.empty()) return 0;
  if (number->exponent < 0) return NotA("a whole number", text);
  constexpr int64_t kOverflowingZeros = 40;
  digits.append(std::min(number->exponent, kOverflowingZeros), '0');
  absl::int128 value = 0;
  if (!absl::SimpleAtoi(digits, &value)) value = absl::Int128Max();
  return number->negative ? -value : value;
}

absl::StatusOr<bool> ParseFlag(std::string_view text) {
  const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  if (IsAnyOf(word, {"true", "yes", "on"})) return true;
  if (IsAnyOf(word, {"false", "no", "off"})) return false;
  return absl::InvalidArgumentError(absl::StrCat("must be true or false, not ", Quoted(text)));
}

absl::StatusOr<v1::Value> ParseUntyped(std::string_view text) {
  v1::Value value;
  std::string_view magnitude = text;
  ConsumeSign(magnitude);
  const bool is_decimal = !magnitude.empty() && std::ranges::all_of(magnitude, absl::ascii_isdigit);
  if (IsAnyOf(text, {"true", "True", "TRUE", "false", "False", "FALSE"})) {
    value.set_flag(absl::EqualsIgnoreCase(text, "true"));
  } else if (is_decimal || ParseHexadecimal(text)) {
    ELIGO_ASSIGN_OR_RETURN(const absl::int128 integer, ParseInteger(text));
    if (integer != static_cast<int64_t>(integer)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "is ", Quoted(text), ", which needs over 64 bits; put it in quotes for text"));
    }
    value.set_integer(static_cast<int64_t>(integer));
  } else if (const auto real = ParseReal(text); real.ok() && !absl::StrContains(text, '_')) {
    value.set_real(*real);
  } else {
    value.set_text(text);
  }
  return value;
}

absl::Status CheckUnambiguous(std::string_view text) {
  std::string other;
  if (const absl::StatusOr<bool> flag = ParseFlag(text); flag.ok()) {
    other = *flag ? "true" : "false";
  } else if (text == "None") {
    other = "null";
  } else if (ParseReal(text).ok()) {
    other = absl::StrReplaceAll(text, {{"_", ""}});
  } else {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat("is ", text, ", which is ambiguous; write ", other,
                                                 ", or ", Quoted(text), " for the text"));
}

std::string FormatReal(double value) {
  if (std::isnan(value)) return ".nan";
  if (std::isinf(value)) return value < 0 ? "-.inf" : ".inf";
  char buffer[32];
  std::string text(buffer,
                   std::to_chars(buffer, std::end(buffer), value, std::chars_format::general).ptr);
  // YAML 1.1, which PyYAML reads, takes 1e-05 for text.
  if (const size_t power = text.find('e');
      power != std::string::npos && !absl::StrContains(text, '.')) {
    text.insert(power, ".0");
  }
  return text;
}

}  // namespace eligo
