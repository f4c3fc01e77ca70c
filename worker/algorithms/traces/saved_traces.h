// The rule's own section of a shard's saved state: the carried traces, in the form of Traces::Save.
#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "absl/functional/function_ref.h"
#include "core/formats/shard_state.h"
#include "worker/rollout/setup.h"

namespace eligo::traces {

SectionWriter WriteTraces(const JobSetup& setup,
                          std::function<absl::Status(std::span<std::byte>)> write);

// Checks them, and hands them to `restore`, with zeros for the episodes that were abandoned.
absl::Status ReadTraces(const JobSetup& setup, Sections& sections,
                        std::span<const uint8_t> abandoned,
                        absl::FunctionRef<absl::Status(std::string_view)> restore);

}  // namespace eligo::traces
