// Options whose values come from the variables of the process that runs the environment, so that
// the job never holds them (docs/job-file.md).
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// A job can name only variables that begin so.
inline constexpr std::string_view kOptionVariablePrefix = "ELIGO_OPTION_";

// Whether it is written as `{__variable__: NAME}`, rightly or not.
bool NamesVariable(const v1::Value& value);

// Says how such a value must be written, or nothing if it is.
std::string VariableFault(const v1::Value& value);

// With the text of each variable in its place. Fails with FailedPrecondition if one is not set.
absl::StatusOr<v1::EnvSpec> WithVariables(v1::EnvSpec env);

// For what an environment prints or raises: has the names of this process's option variables in
// place of their values.
std::string HidingVariables(std::string_view text);

}  // namespace eligo
