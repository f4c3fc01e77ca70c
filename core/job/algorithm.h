// The little that depends on a job's algorithm outside of that algorithm.
#pragma once

#include <cstdint>
#include <string_view>

#include "eligo/v1/job.pb.h"

namespace eligo {

// Its key in the job file. The job must have one.
inline std::string_view AlgorithmName(const v1::JobSpec& spec) {
  return v1::JobSpec::descriptor()->FindFieldByNumber(spec.algorithm_case())->name();
}

// Of Normalizer::returns.
inline int64_t ReturnWidth(const v1::JobSpec& spec) {
  return !spec.normalize().rewards() ? 0 : spec.has_sac() ? 2 : 1;
}

}  // namespace eligo
