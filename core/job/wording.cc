#include "core/job/wording.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "utf8_validity.h"

namespace eligo {
namespace {

constexpr size_t kLongestShown = 80;

// Insertions, deletions, replacements and swaps of neighbours.
size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> older(b.size() + 1);
  std::vector<size_t> previous(b.size() + 1);
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (size_t i = 1; i <= a.size(); ++i) {
    older.swap(previous);
    previous.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] =
          std::min({previous[j] + 1, row[j - 1] + 1, previous[j - 1] + (a[i - 1] != b[j - 1])});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        row[j] = std::min(row[j], older[j - 2] + 1);
      }
    }
  }
  return row.back();
}

}  // namespace

std::string Quoted(std::string_view text) {
  std::string_view shown = text.substr(0, kLongestShown);
  std::string escaped;
  if (utf8_range::IsStructurallyValid(text)) {
    shown = shown.substr(0, utf8_range::SpanStructurallyValid(shown));
    escaped = absl::Utf8SafeCHexEscape(shown);
  } else {
    escaped = absl::CHexEscape(shown);
  }
  return absl::StrCat("\"", absl::StrReplaceAll(escaped, {{"\\'", "'"}}),
                      shown.size() < text.size() ? "..." : "", "\"");
}

std::string_view NearestName(std::string_view typed, std::span<const std::string_view> names) {
  const std::string word = absl::AsciiStrToLower(typed.substr(0, kLongestShown));
  std::string_view nearest;
  size_t least = std::numeric_limits<size_t>::max();
  for (const std::string_view name : names) {
    const std::string candidate = absl::AsciiStrToLower(name);
    const size_t distance = EditDistance(word, candidate);
    const bool is_part = std::min(word.size(), candidate.size()) >= 3 &&
                         (absl::StrContains(candidate, word) || absl::StrContains(word, candidate));
    const bool is_typo = distance <= (std::max(word.size(), candidate.size()) + 1) / 3;
    if ((is_part || is_typo) && distance < least) {
      nearest = name;
      least = distance;
    }
  }
  return nearest;
}

std::string SuggestName(std::string_view typed, std::span<const std::string_view> names) {
  if (names.empty()) return "there are none";
  const std::string_view nearest = NearestName(typed, names);
  return nearest.empty() ? absl::StrCat("choose from ", absl::StrJoin(names, ", "))
                         : absl::StrCat("did you mean ", Quoted(nearest), "?");
}

}  // namespace eligo
