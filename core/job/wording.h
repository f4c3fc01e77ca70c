// Parts of error messages about what a user typed.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace eligo {

// The text in double quotes, cut short if it is long. Whatever its bytes, the result is valid UTF-8
// on one line.
std::string Quoted(std::string_view text);

// The name that is fewest typing mistakes away, ignoring case. Empty if none is a likely match.
std::string_view NearestName(std::string_view typed, std::span<const std::string_view> names);

// `did you mean "relu"?`, or `choose from tanh, relu, gelu` if no name is near.
std::string SuggestName(std::string_view typed, std::span<const std::string_view> names);

}  // namespace eligo
