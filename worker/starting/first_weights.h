#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "core/formats/policy.h"
#include "core/protocol/job_files.h"

namespace eligo {

// What a resolved job starts with: weights drawn from its seed, under those of its files. Fails
// with InvalidArgument, naming the field and what does not fit. `init_name` is the path of
// `model.init_from`, if that is known.
absl::StatusOr<Weights> FirstWeights(const v1::JobSpec& spec, const v1::Task& task,
                                     const JobFiles& files, std::string_view init_name = {});

}  // namespace eligo
