// What the words and numbers of a job file mean. An error's message says what is wrong, in words
// that follow the field's name: `must be a number, not "fast"`.
#pragma once

#include <string>
#include <string_view>

#include "absl/numeric/int128.h"
#include "absl/status/statusor.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// Takes 0.5, .5, 3e-4, 1_000 and YAML's .inf and .nan.
absl::StatusOr<double> ParseReal(std::string_view text);

// Takes the same forms where the value is whole, exactly at any length, and 0x1F. Saturates.
absl::StatusOr<absl::int128> ParseInteger(std::string_view text);

// Takes true, yes, on and their opposites, in any case.
absl::StatusOr<bool> ParseFlag(std::string_view text);

// An unquoted value of `env.options`, with the type that YAML 1.2's core schema gives it.
absl::StatusOr<v1::Value> ParseUntyped(std::string_view text);

// Fails for what ParseUntyped takes for text, though it reads as a flag, a number or null: a Python
// environment would take `no` for true.
absl::Status CheckUnambiguous(std::string_view text);

// The shortest text that ParseReal reads back as the same number.
std::string FormatReal(double value);

}  // namespace eligo
