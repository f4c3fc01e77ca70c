#pragma once

#include <optional>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "server/events/events.h"

namespace eligo {

// Why a job cannot go on as it is.
struct Setback {
  enum class Cause { kJob, kWorker, kGroup, kMemory };

  static Setback OfJob(std::string_view reason) { return {Cause::kJob, std::string(reason)}; }

  static Setback Of(WorkerId worker, const v1::Failure& failure) {
    const Cause cause = failure.kind() == v1::Failure::KIND_JOB     ? Cause::kJob
                        : failure.kind() == v1::Failure::KIND_GROUP ? Cause::kGroup
                                                                    : Cause::kWorker;
    return {cause, Printable(failure.reason()), worker};
  }

  // From the error in taking that worker's answer.
  static Setback Of(WorkerId worker, const absl::Status& error) {
    if (absl::IsResourceExhausted(error)) return {Cause::kMemory, std::string(error.message())};
    return {Cause::kWorker, absl::StrCat("its answer is malformed: ", Printable(error.message())),
            worker};
  }

  Cause cause;
  std::string reason;
  WorkerId worker = 0;  // Who is at fault, or who tells of the group.
};

inline constexpr std::string_view kCoordinator = "the coordinator";

}  // namespace eligo
